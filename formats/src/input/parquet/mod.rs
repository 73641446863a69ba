//! Parquet. A row group belongs to the range in which it starts.
//!
//! Each top-level column is decoded into Arrow arrays, a batch at a time, and only once a record is asked for
//! it. A mapper's type is then deserialized straight from the arrays, and a command gets them as JSON.

mod batch;
pub(super) mod build;
mod cell;
mod column;
mod deserialize;
mod errors;
pub(crate) mod footer;
pub(super) mod group;
mod json;
mod meaning;
mod page_memory;
mod pages;
mod row;
mod scalar;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use jetmill_record::{Error, ErrorExt, ErrorKind, Result};
use parquet::file::metadata::RowGroupMetaData;

use self::footer::start_of;
use self::group::{RowGroup, Table};
use super::bounded::BoundedBuffer;
use super::cuts::{Cuts, Cutting};
use super::file::{InputFile, Properties};
use super::format::{Format, RANGE_PREFETCH};
use super::reader::Reader;
use super::structured::{AsJson, Structured, View};

pub(super) struct Parquet {
    /// With none named, all are read.
    pub columns: Vec<String>,
}

impl Format for Parquet {
    fn properties(&self) -> Properties {
        // Files that are compressed inside are often named as if they were compressed whole.
        Properties {
            may_pack: true,
            is_decompressed: false,
            cuts_decoded_bytes: false,
            record_is_line: false,
            has_line_offsets: false,
            has_columns: true,
        }
    }

    /// A chosen column that no file has is a mistake. One that only some lack was added to the table later.
    fn check(&self, files: &mut dyn DoubleEndedIterator<Item = InputFile>) -> Result<()> {
        let (mut missing, mut seen) = (self.columns.clone(), BTreeSet::new());
        while !missing.is_empty()
            && let Some(file) = files.next_back()
        {
            let footer = match footer::read(&file) {
                // The map that gets the file reports its damage.
                Err(error) if error.kind() == ErrorKind::Corrupt => continue,
                footer => footer.map_err(|error| error.context(file.url()))?,
            };
            let fields = footer.file_metadata().schema().get_fields().iter().map(|field| field.name());
            let folders = file.piece.partition_columns.iter().map(|column| column.name.as_str());
            seen.extend(fields.chain(folders).map(str::to_owned));
            missing.retain(|name| !seen.contains(name));
        }
        let Some(name) = missing.first().filter(|_| !seen.is_empty()) else { return Ok(()) };
        let nearest = jetmill_config::nearest(name, seen.iter().map(String::as_str)).unwrap_or_default();
        Err(Error::refused(format_args!(
            "--parquet-columns: no file has `{name}`. Did you mean `{nearest}`?"
        )))
    }

    fn expansion(&self, file: &InputFile) -> Result<f64> {
        let decoded: f64 =
            footer::read(file)?.row_groups().iter().map(|it| it.total_byte_size() as f64).sum();
        Ok(decoded / file.size() as f64)
    }

    fn cut(&self, file: &InputFile, cutting: Cutting) -> Result<Cuts> {
        if file.size() <= cutting.size {
            return Ok(Cuts::whole(file));
        }
        let footer = footer::read(file)?;
        let mut starts = errors::catch(|| Ok(Vec::from_iter(footer.row_groups().iter().map(start_of))))?;
        starts.retain(|&start| start < file.size());
        starts.sort_unstable();
        starts.dedup();
        let (mut cuts, mut last) = (Vec::new(), starts.first().copied().unwrap_or(0));
        for (index, &start) in starts.iter().enumerate().skip(1) {
            let end = starts.get(index + 1).copied().unwrap_or(file.size());
            if start - last >= cutting.size || cutting.is_limit && end - last > cutting.size {
                cuts.push(start);
                last = start;
            }
        }
        Ok(Cuts::at(cuts, file.size()))
    }

    fn reads_to_cut(&self, file: &InputFile, cutting: Cutting) -> Vec<Range<u64>> {
        Vec::from_iter((file.size() > cutting.size).then(|| footer::likely_range(file.size())))
    }

    fn reads_to_open(&self, file: &InputFile, _: Range<u64>) -> Vec<Range<u64>> {
        vec![if file.size() <= RANGE_PREFETCH { 0..file.size() } else { footer::likely_range(file.size()) }]
    }

    fn why_uncut(&self, _: &InputFile) -> Result<Option<String>> {
        Ok(Some("it has one large row group. Write it with smaller ones".into()))
    }

    fn open(&self, file: InputFile, range: Range<u64>) -> Result<Reader<[u8]>> {
        let limit = file.context.budget.record;
        Ok(AsJson::reader(Rows::open(file, range, &self.columns)?, limit))
    }

    fn open_rows(&self, file: InputFile, range: Range<u64>) -> Result<Box<dyn Structured>> {
        Ok(Box::new(Rows::open(file, range, &self.columns)?))
    }
}

/// The rows of a range's row groups.
struct Rows {
    table: Option<Rc<Table>>,
    /// The row groups that are still to be read.
    groups: std::vec::IntoIter<usize>,
    current: Option<RowGroup>,
}

impl Rows {
    /// Reads the columns named in `wanted` or, if there are none, all.
    fn open(file: InputFile, range: Range<u64>, wanted: &[String]) -> Result<Self> {
        if file.size() == 0 {
            return Ok(Self { table: None, groups: Default::default(), current: None });
        }
        let footer = footer::read(&file)?;
        let is_ours = |group: &RowGroupMetaData| range.contains(&start_of(group).min(file.size() - 1));
        let numbers = (0..footer.num_row_groups()).filter(|&number| is_ours(footer.row_group(number)));
        let groups = errors::catch(|| Ok(Vec::from_iter(numbers).into_iter()))?;
        Ok(Self { table: Some(Rc::new(Table::new(file, footer, wanted))), groups, current: None })
    }

    fn current(&self) -> &RowGroup {
        self.current.as_ref().expect("a row is asked for only after one was read")
    }
}

impl Structured for Rows {
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        while !self.current.as_mut().map_or(Ok(false), RowGroup::advance)? {
            self.current = None;
            let Some((table, number)) = self.table.clone().zip(self.groups.next()) else { return Ok(false) };
            self.current = Some(RowGroup::open(table, number)?);
        }
        Ok(true)
    }

    #[inline]
    fn view(&self) -> View<'_> {
        View::Parquet(self.current())
    }

    fn write_json(&self, out: &mut BoundedBuffer) -> Result<()> {
        self.current().write_row(out)
    }

    fn offset(&self) -> Option<u64> {
        None
    }

    fn text(&self) -> Option<Cow<'_, [u8]>> {
        let mut json = BoundedBuffer::new(self.table.as_ref()?.file.context.budget.record);
        self.current.as_ref()?.write_row(&mut json).ok()?;
        Some(json.bytes.into())
    }
}
