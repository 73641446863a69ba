//! The records of a whole split, across its files.

use std::io;
use std::ops::Range;

use jetmill_formats::input::{self, InputFile, Piece, RecordReader};
use jetmill_protocol::Remedy;
use jetmill_record::{Error, ErrorExt, ErrorKind, Result};

use crate::attempt::{Attempt, Choice, RecordFilter};
use crate::bad_records;
use crate::prefetching::Prefetcher;
use crate::row_splits::is_record;
use crate::split::Split;

type Reader<'a, I> = Box<dyn RecordReader<Record = I> + 'a>;
type Open<'a, I> = Box<dyn FnMut(&Piece) -> Result<Reader<'a, I>> + 'a>;

/// The records of a map's split, in order.
///
/// It keeps the attempt's cursor, applies a trial's filter, and skips corrupt files where the step allows.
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
    /// Reads each piece of the split with what `open` returns for its file and range.
    pub fn of(
        split: Split<'a>,
        open: impl Fn(InputFile, Range<u64>) -> Result<input::Reader<I>> + 'a,
    ) -> Self {
        let (pieces, mut prefetcher) = (split.attempt.cursor.split(), Prefetcher::new(split.budget.transfer));
        let open: Open<'a, I> = Box::new(move |piece| {
            let index = split.attempt.cursor.piece_index();
            prefetcher.move_to(pieces, index, |ahead| split.reads_to_open(&pieces[ahead]));
            let file = split.file(piece)?;
            if split.attempt.identity.input_of(piece).format.skip_corrupt_files
                && file.compression().is_some()
            {
                // Damage shows only at the next checksum, and what was decompressed until then may be noise.
                io::copy(&mut input::decompress(file.reopen(true))?, &mut io::sink())?;
            }
            open(file, piece.range()).map(|reader| reader as _)
        });
        Self { records_per_piece: split.sample.unwrap_or(u64::MAX), ..Self::new(split.attempt, open) }
    }

    /// Like [`of`](Self::of), for pieces that need not be files.
    pub fn new(attempt: &'a Attempt, open: Open<'a, I>) -> Self {
        let pieces = 0..attempt.cursor.split().len();
        Self { attempt, open, reader: None, pieces, taken_from_piece: 0, records_per_piece: u64::MAX }
    }

    /// Reads only these of the split's pieces.
    pub fn only(self, pieces: Range<usize>) -> Self {
        Self { pieces, ..self }
    }

    /// The next record. Any error but a bad record poisons the attempt.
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
    pub fn next_piece(&mut self) -> Result<Option<&'a Piece>> {
        (self.reader, self.taken_from_piece) = (None, 0);
        // Even a trial of no records opens a file, since a command is started for each.
        if self.attempt.filter.as_ref().is_some_and(|filter| filter.is_exhausted() && filter.reached() > 0) {
            self.pieces = 0..0;
        }
        let Some(piece) = self.attempt.cursor.enter_piece(self.pieces.next().unwrap_or(usize::MAX)) else {
            return Ok(None);
        };
        match (self.open)(piece) {
            Ok(reader) => self.reader = Some(reader),
            Err(error) => self.abandon_piece(error)?,
        }
        if let Some(rows) = piece.rows {
            self.records_per_piece = rows.end().unwrap_or(u64::MAX);
            self.pass_over(rows.skip).or_else(|error| self.abandon_piece(error))?;
        }
        Ok(Some(piece))
    }

    /// Moves past the records at the start of the range, which belong to other pieces.
    fn pass_over(&mut self, records: u64) -> Result<()> {
        while let Some(reader) = self.reader.as_mut().filter(|_| self.taken_from_piece < records) {
            if !is_record(self.attempt.reporter.muted_if(true, || reader.advance()))? {
                self.reader = None;
            }
            self.taken_from_piece += 1;
            self.attempt.reporter.alive();
        }
        Ok(())
    }

    /// The next record of the piece that is open.
    #[inline]
    pub fn next_in_piece(&mut self) -> Result<Option<&I>> {
        self.advance()?;
        Ok(self.reader.as_ref().map(|reader| reader.record()))
    }

    /// Leaves `reader` on a record of the open piece, or `None` at its end.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        if let Some(reader) = &mut self.reader
            && self.taken_from_piece < self.records_per_piece
        {
            let found = match &self.attempt.filter {
                None => reader.advance(),
                Some(filter) => advance_to_selected(
                    self.attempt,
                    filter,
                    &mut **reader,
                    &mut self.taken_from_piece,
                    self.records_per_piece,
                ),
            };
            if !matches!(found, Ok(false)) {
                self.taken_from_piece += 1;
                if !found.as_ref().is_err_and(|error| error.kind() == ErrorKind::Corrupt) {
                    self.attempt.cursor.enter_record(reader.offset());
                }
                match found {
                    Err(error) if error.kind() != ErrorKind::BadRecord => self.abandon_piece(error)?,
                    found => return found,
                }
            } else if self.attempt.filter.is_none() {
                self.attempt.cursor.finish_piece();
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
        let error = match attempt.cursor.piece().filter(|_| error.kind() == ErrorKind::Corrupt) {
            Some(piece) if attempt.identity.input_of(piece).format.skip_corrupt_files => {
                let what = if self.taken_from_piece > 1 { "the rest of " } else { "" };
                let message =
                    format!("skipped {what}{}: {error}", input::describe_split(std::slice::from_ref(piece)));
                eprintln!("{message}");
                attempt.reporter.note("corrupt_file", message);
                attempt.reporter.count("corrupt_files", 1);
                return Ok(());
            }
            Some(_) => Error::permanent(format_args!("{error}; --skip-corrupt-files goes on without it")),
            None => error,
        };
        // No code can mend a file that cannot be read.
        let error =
            if error.kind() == ErrorKind::Permanent { error.calling_for(Remedy::RunAgain) } else { error };
        // No more is read, so that a mapper which ignores errors does not meet this one for ever.
        self.pieces = 0..0;
        Err(attempt.poison(error))
    }
}

/// Like [`RecordReader::advance`], past the records that a trial leaves out, which it adds to `taken`.
#[inline(never)]
fn advance_to_selected<I: ?Sized>(
    attempt: &Attempt,
    filter: &RecordFilter,
    reader: &mut (dyn RecordReader<Record = I> + '_),
    taken: &mut u64,
    limit: u64,
) -> Result<bool> {
    while *taken < limit && !filter.is_exhausted() {
        let found = reader.advance();
        if !found.as_ref().map_or_else(|error| error.kind() == ErrorKind::BadRecord, |&found| found) {
            return found;
        }
        match filter.choose() {
            Choice::Take => return found,
            Choice::Skip => attempt.reporter.alive(),
            Choice::SetAside => {
                bad_records::set_aside(
                    attempt,
                    filter,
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
