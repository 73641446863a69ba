//! Cutting a file into ranges that can be read apart.

use std::ops::Range;

use jetmill_config::format::InputKind;

use super::lines::{Delimiter, Ending, Newline};
use super::text::{self, Text};
use super::{CsvRows, InputFile, RecordReader};
use crate::{Error, Result};

/// More ranges than this in one file can only come from a mistake, and would not fit in memory.
const MAX_RANGES: usize = 1_000_000;

/// Cuts a file into ranges of about `split_size` bytes. An empty file is one empty range.
pub(crate) fn cut(file: &mut InputFile, split_size: u64) -> Result<Vec<Range<u64>>> {
    let (size, limit) = (file.size(), file.budget.record);
    let whole = || Ok(between([], size));
    let kind = &file.format().kind;
    if !matches!(kind, InputKind::File | InputKind::Parquet { .. }) {
        text::refuse_unreadable(file)?;
    }
    match kind {
        InputKind::File => whole(),
        InputKind::NLine { lines } => every_nth_line(file, lines.get()),
        // So small files are not even opened.
        _ if size <= split_size => whole(),
        #[cfg(feature = "parquet")]
        InputKind::Parquet { .. } => super::parquet::cut(file, split_size),
        #[cfg(not(feature = "parquet"))]
        InputKind::Parquet { .. } => Err(Error::without_parquet()),
        _ if !text::is_seekable(file)? => whole(),
        InputKind::Text | InputKind::Jsonl => Ok(evenly(size, split_size)),
        InputKind::Delimited { delimiter } => at_lines(
            Text::open(file.reopen(true), 0..size, Delimiter::new(delimiter), limit)?,
            size,
            split_size,
        ),
        InputKind::Csv(options) => {
            let rows = CsvRows::open(file.reopen(true), 0..size, options.clone())?;
            at_lines(rows.into_text(), size, split_size)
        }
    }
}

/// Why a large file was left whole, and what to do about it, unless that is what was asked for.
pub(crate) fn why_uncut(file: &InputFile) -> Result<Option<String>> {
    Ok(match (&file.format().kind, file.compression()) {
        (InputKind::File | InputKind::NLine { .. }, _) => None,
        (InputKind::Parquet { .. }, _) => {
            Some("it has one large row group. Write it with smaller ones".into())
        }
        (_, Some(codec)) => Some(format!(
            "{} cannot be split, which is slow. Decompress it, or keep it as several files",
            codec.name()
        )),
        _ if text::is_seekable(file)? => None,
        _ => Some("its encoding cannot be split, which is slow. Save it as UTF-8".into()),
    })
}

/// The ranges that these offsets divide `0..end` into.
pub(super) fn between(cuts: impl IntoIterator<Item = u64>, end: u64) -> Vec<Range<u64>> {
    let mut start = 0;
    cuts.into_iter().chain([end]).map(|cut| std::mem::replace(&mut start, cut)..cut).collect()
}

fn evenly(size: u64, split_size: u64) -> Vec<Range<u64>> {
    let count = size.div_ceil(split_size);
    between((1..count).map(|index| (u128::from(size) * u128::from(index) / u128::from(count)) as u64), size)
}

/// Reads the whole file, if nothing else can tell where its lines start.
fn at_lines(text: Text<impl Ending>, size: u64, split_size: u64) -> Result<Vec<Range<u64>>> {
    let mut lines = text.lines;
    if lines.ending.is_found_from_anywhere() {
        return Ok(evenly(size, split_size));
    }
    let (mut cuts, mut next) = (Vec::new(), split_size);
    // Whatever follows the last cut needs no reading.
    while next < size {
        match (lines.advance(), lines.offset()) {
            (Ok(true), Some(start)) if start >= next => {
                cuts.push(start);
                next = start + split_size;
            }
            (Ok(true), _) => {}
            (Ok(false), _) => break,
            (Err(error), at) => {
                return Err(lines.ending.explain(error).context(format_args!("at byte {}", at.unwrap_or(0))));
            }
        }
    }
    Ok(between(cuts, size))
}

fn every_nth_line(file: &InputFile, count: u64) -> Result<Vec<Range<u64>>> {
    let mut lines = Text::open(file.reopen(true), 0..u64::MAX, Newline, file.budget.record)?.lines;
    let (mut cuts, mut passed) = (Vec::new(), 0);
    while lines.advance()? {
        if passed > 0 && passed % count == 0 {
            cuts.extend(lines.offset());
        }
        if cuts.len() >= MAX_RANGES {
            return Err(Error::refused(format_args!(
                "it would make over {MAX_RANGES} maps: raise --nline-lines"
            )));
        }
        passed += 1;
    }
    Ok(between(cuts, lines.position()))
}
