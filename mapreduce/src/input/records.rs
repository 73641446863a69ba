//! The records of a whole split, across its files.

use std::io;
use std::ops::Range;

use super::{Piece, Split};
use crate::error::Kind;
use crate::task::{Attempt, Fate, Sieve, bad_records};
use crate::{Error, InputFormat, RecordReader, Result};

type Reader<'a, I> = Box<dyn RecordReader<Record = I> + 'a>;
type Open<'a, I> = Box<dyn FnMut(&Piece) -> Result<Reader<'a, I>> + 'a>;

/// The records of a map's split, in order.
///
/// Each is lent until the next call, which is why this is no [`Iterator`].
pub struct Records<'a, I: ?Sized> {
    attempt: &'a Attempt,
    open: Open<'a, I>,
    reader: Option<Reader<'a, I>>,
    /// Those of the split's pieces that are still to be opened.
    pieces: Range<usize>,
    taken_from_piece: u64,
    records_per_piece: u64,
}

impl<'a, I: ?Sized + 'static> Records<'a, I> {
    pub(crate) fn of(split: Split<'a>, format: &'a impl InputFormat<Record = I>) -> Self {
        let open: Open<'a, I> = Box::new(move |piece| {
            let file = split.file(piece);
            if file.format().skip_corrupt_files && file.compression().is_some() {
                // Damage shows only at the next checksum, and what was decompressed until then may be noise.
                io::copy(&mut file.reopen(true).decompressed()?, &mut io::sink())?;
            }
            format.open(file, piece.range()).map(|reader| reader as _)
        });
        Self { records_per_piece: split.sample.unwrap_or(u64::MAX), ..Self::new(split.attempt, open) }
    }

    /// Reads each piece of the attempt's split with what `open` returns for it.
    pub(crate) fn new(attempt: &'a Attempt, open: Open<'a, I>) -> Self {
        let pieces = 0..attempt.split().len();
        Self { attempt, open, reader: None, pieces, taken_from_piece: 0, records_per_piece: u64::MAX }
    }

    /// Reads only these of the split's pieces.
    pub(crate) fn only(self, pieces: Range<usize>) -> Self {
        Self { pieces, ..self }
    }

    /// The next record.
    ///
    /// After a record that is malformed or not of the mapper's input type, reading can go on with the one
    /// that follows. After any other error the attempt fails, even if the error is ignored.
    #[expect(clippy::should_implement_trait, reason = "it lends its items")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<&I>> {
        while !self.advance()? {
            if self.next_piece()?.is_none() {
                break;
            }
        }
        Ok(self.reader.as_ref().map(|reader| reader.record()))
    }

    /// Opens the next piece, for [`next_in_piece`](Self::next_in_piece).
    pub(crate) fn next_piece(&mut self) -> Result<Option<&'a Piece>> {
        (self.reader, self.taken_from_piece) = (None, 0);
        // Even a trial of no records opens a file, since a command is started for each.
        if self.attempt.sieve.as_ref().is_some_and(|sieve| sieve.is_exhausted() && sieve.reached() > 0) {
            self.pieces = 0..0;
        }
        let Some(piece) = self.attempt.enter_piece(self.pieces.next().unwrap_or(usize::MAX)) else {
            return Ok(None);
        };
        match (self.open)(piece) {
            Ok(reader) => self.reader = Some(reader),
            Err(error) => self.abandon_piece(error)?,
        }
        Ok(Some(piece))
    }

    /// The next record of the piece that is open.
    #[inline]
    pub(crate) fn next_in_piece(&mut self) -> Result<Option<&I>> {
        self.advance()?;
        Ok(self.reader.as_ref().map(|reader| reader.record()))
    }

    /// Leaves `reader` on a record of the open piece, or `None` at its end.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        if let Some(reader) = &mut self.reader
            && self.taken_from_piece < self.records_per_piece
        {
            let found = match &self.attempt.sieve {
                None => reader.advance(),
                Some(sieve) => advance_to_selected(
                    self.attempt,
                    sieve,
                    &mut **reader,
                    &mut self.taken_from_piece,
                    self.records_per_piece,
                ),
            };
            if !matches!(found, Ok(false)) {
                self.taken_from_piece += 1;
                if !found.as_ref().is_err_and(|error| error.kind() == Kind::Corrupt) {
                    self.attempt.enter_record(reader.offset());
                }
                match found {
                    Err(error) if error.kind() != Kind::BadRecord => self.abandon_piece(error)?,
                    found => return found,
                }
            }
        }
        self.reader = None;
        Ok(false)
    }

    /// Fails the attempt, unless the piece may be skipped.
    #[cold]
    fn abandon_piece(&mut self, error: Error) -> Result<()> {
        self.reader = None;
        let attempt = self.attempt;
        let error = match attempt.piece().filter(|_| error.kind() == Kind::Corrupt) {
            Some(piece) if attempt.input_of(piece).format.skip_corrupt_files => {
                let what = if self.taken_from_piece > 1 { "the rest of " } else { "" };
                let message =
                    format!("skipped {what}{}: {error}", super::describe(std::slice::from_ref(piece)));
                eprintln!("{message}");
                attempt.note_finding("corrupt_file", message);
                attempt.count_engine("corrupt_files", 1);
                return Ok(());
            }
            Some(_) => Error::permanent(format_args!("{error}; --skip-corrupt-files goes on without it")),
            None => error,
        };
        // Or a mapper that skips errors would meet this one for ever.
        self.pieces = 0..0;
        Err(attempt.doom(error))
    }
}

/// Like [`RecordReader::advance`], past the records that a trial leaves out, which it adds to `taken`.
#[inline(never)]
fn advance_to_selected<I: ?Sized>(
    attempt: &Attempt,
    sieve: &Sieve,
    reader: &mut (dyn RecordReader<Record = I> + '_),
    taken: &mut u64,
    limit: u64,
) -> Result<bool> {
    while *taken < limit && !sieve.is_exhausted() {
        let found = reader.advance();
        if !found.as_ref().map_or_else(|error| error.kind() == Kind::BadRecord, |&found| found) {
            return found;
        }
        match sieve.sift() {
            Fate::Taken => return found,
            Fate::PassedOver => attempt.tallies.signs_of_life.add(1),
            Fate::SetAside => {
                bad_records::set_aside(
                    attempt,
                    sieve,
                    *taken + 1,
                    reader.offset(),
                    reader.text().as_deref(),
                )?;
            }
        }
        *taken += 1;
    }
    Ok(false)
}
