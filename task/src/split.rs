//! The way from an attempt's split to its files.

use std::ops::Range;

use jetmill_formats::input::{self, InputFile, Piece};
use jetmill_record::{Budget, Result};

use crate::attempt::Attempt;

/// What it takes to read the pieces of an attempt's split.
#[derive(Clone, Copy)]
pub struct Split<'a> {
    pub attempt: &'a Attempt,
    pub budget: Budget,
    /// When set, only this many records are read from the start of each piece.
    pub(crate) sample: Option<u64>,
}

impl Split<'_> {
    /// The file of `piece`, at the piece's start.
    pub(crate) fn file(&self, piece: &Piece) -> Result<InputFile> {
        let format = &self.attempt.identity.input_of(piece).format;
        input::file(piece.clone(), format, self.attempt.format_context(self.budget), self.sample.is_none())
    }

    /// What opening `piece` is likely to read of its file.
    pub(crate) fn reads_to_open(&self, piece: &Piece) -> Vec<Range<u64>> {
        self.file(piece).and_then(|file| input::reads_to_open(&file)).unwrap_or_default()
    }
}
