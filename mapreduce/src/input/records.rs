//! The records of a whole split, across its files.

use super::{Piece, Split};
use crate::error::Kind;
use crate::task::Attempt;
use crate::{InputFormat, RecordReader, Result};

type Reader<'a, I> = Box<dyn RecordReader<Record = I> + 'a>;
type Open<'a, I> = Box<dyn FnMut(&Piece) -> Result<Reader<'a, I>> + 'a>;

/// The records of a map's split, in order.
///
/// Each is lent until the next call, which is why this is no [`Iterator`].
pub struct Records<'a, I: ?Sized> {
    attempt: &'a Attempt,
    open: Open<'a, I>,
    reader: Option<Reader<'a, I>>,
    next_piece: usize,
    taken_from_piece: u64,
    records_per_piece: u64,
}

impl<'a, I: ?Sized + 'static> Records<'a, I> {
    pub(crate) fn of(split: Split<'a>, format: &'a impl InputFormat<Record = I>) -> Self {
        let open: Open<'a, I> =
            Box::new(move |piece| format.open(split.file(piece), piece.range()).map(|reader| reader as _));
        Self { records_per_piece: split.sample.unwrap_or(u64::MAX), ..Self::new(split.attempt, open) }
    }

    /// Reads each piece of the attempt's split with what `open` returns for it.
    pub(crate) fn new(attempt: &'a Attempt, open: Open<'a, I>) -> Self {
        Self { attempt, open, reader: None, next_piece: 0, taken_from_piece: 0, records_per_piece: u64::MAX }
    }

    /// The next record.
    ///
    /// After a record that is not of the mapper's input type, reading can go on with the one that
    /// follows. After any other error the attempt fails, even if the error is ignored.
    #[expect(clippy::should_implement_trait, reason = "it lends its items")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<&I>> {
        match self.advance() {
            Ok(()) => Ok(self.reader.as_ref().map(|reader| reader.record())),
            Err(error) if error.kind() == Kind::BadRecord => Err(error),
            Err(error) => {
                // Or a mapper that skips errors would meet this one for ever.
                (self.reader, self.next_piece) = (None, usize::MAX);
                Err(self.attempt.doom(error))
            }
        }
    }

    /// Leaves `reader` on a record, or `None` at the end.
    #[inline]
    fn advance(&mut self) -> Result<()> {
        loop {
            if let Some(reader) = &mut self.reader
                && self.taken_from_piece < self.records_per_piece
            {
                let found = reader.advance();
                if !matches!(found, Ok(false)) {
                    self.taken_from_piece += 1;
                    self.attempt.enter_record(reader.offset());
                    return found.map(drop);
                }
            }
            self.reader = None;
            let Some(piece) = self.attempt.enter_piece(self.next_piece) else { return Ok(()) };
            (self.next_piece, self.taken_from_piece) = (self.next_piece + 1, 0);
            self.reader = Some((self.open)(piece)?);
        }
    }
}
