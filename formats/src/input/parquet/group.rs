//! One row group, and a place in it. A column is decoded from the first time that a row is asked for it.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use jetmill_record::{Error, ErrorExt, ErrorKind, Result};
use jetmill_storage::{Prefetch, join_nearby};
use parquet::file::metadata::ParquetMetaData;
use serde::de::value as de;
use serde::{Deserialize, Deserializer, Serializer};

use super::batch::{Batch, CommonValue, Value};
use super::build::{self, Builder};
use super::cell::LazyCell;
use super::column::{self, ColumnReader, StoredColumn};
use super::errors::{catch, corrupt};
use super::footer::start_of;
use super::page_memory::PageMemory;
use super::row::WholeRow;
use super::scalar::Scalar;
use crate::input::bounded::BoundedBuffer;
use crate::input::file::InputFile;
use crate::input::projection::{Cells, Projection};

/// A batch has about this many bytes of values, and at most this many rows.
const BATCH_BYTES: u64 = 4 << 20;
const BATCH_ROWS: u64 = 4096;

/// Fetching this much that is not wanted takes less time than another request.
const MAX_GAP: u64 = 256 << 10;
/// All the columns of a row group of up to this size are fetched, before it is known which are wanted.
const SMALL_GROUP: u64 = 1 << 20;

/// What all the row groups of a file share.
pub(super) struct Table {
    pub file: InputFile,
    footer: ParquetMetaData,
    columns: Vec<Column>,
    projection: Projection,
    memory: Arc<PageMemory>,
}

struct Column {
    name: String,
    source: Source,
    /// It was asked for, so its next batch is decoded before any of that batch's rows is given out.
    is_used: Cell<bool>,
}

enum Source {
    Stored(StoredColumn),
    /// A partition column, or the null of a chosen column that this file lacks.
    Constant(Scalar),
}

impl Table {
    /// Takes the top-level columns named in `wanted`, in that order, or else all of them.
    pub(super) fn new(file: InputFile, footer: ParquetMetaData, wanted: &[String]) -> Self {
        // Damage must show before a mapper has part of a row, or the rest could not be skipped.
        let is_used = Cell::new(file.format.skip_corrupt_files);
        let column = |name: &str, source| Column { name: name.to_owned(), source, is_used: is_used.clone() };
        let stored = StoredColumn::all(footer.file_metadata().schema());
        let mut columns: Vec<_> = stored.map(|(name, stored)| column(name, Source::Stored(stored))).collect();
        for folder in &file.piece.partition_columns {
            if columns.iter().all(|column| column.name != folder.name) {
                columns.push(column(&folder.name, Source::Constant(Scalar::from(&folder.value))));
            }
        }
        if !wanted.is_empty() {
            let mut take =
                |name: &String| Some(columns.remove(columns.iter().position(|it| it.name == *name)?));
            let distinct = wanted.iter().enumerate().filter(|&(place, name)| !wanted[..place].contains(name));
            let null = |name| column(name, Source::Constant(Scalar::Null));
            columns = distinct.map(|(_, name)| take(name).unwrap_or_else(|| null(name))).collect();
        }
        let memory = Arc::new(PageMemory::new(&file.context));
        Self { file, footer, columns, projection: Projection::default(), memory }
    }

    fn stored_columns(&self) -> impl Iterator<Item = &StoredColumn> {
        self.columns.iter().filter_map(|column| match &column.source {
            Source::Stored(stored) => Some(stored),
            Source::Constant(_) => None,
        })
    }
}

pub(in crate::input) struct RowGroup {
    table: Rc<Table>,
    number: usize,
    rows: usize,
    batch_rows: usize,
    /// What each leaf column may fetch ahead.
    read_ahead: u64,
    /// The starts of the columns that were likely to be asked for, and then of all, if a whole row was.
    likely_columns: Vec<Prefetch>,
    all_columns: OnceCell<Vec<Prefetch>>,
    readers: Vec<RefCell<Option<ColumnReader>>>,
    batches: Vec<OnceCell<Batch>>,
    /// Where the current batch starts in the group, how long it is, and the current row within it.
    batch_start: usize,
    batch_len: usize,
    row: usize,
    /// Why a column could not be decoded. It is kept here because serde's errors are only text.
    failure: OnceCell<Error>,
}

impl RowGroup {
    pub(super) fn open(table: Rc<Table>, number: usize) -> Result<Self> {
        let (group, context) = (table.footer.row_group(number), &table.file.context);
        context.reporter.has_read_to(start_of(group));
        let rows = usize::try_from(group.num_rows()).map_err(corrupt)?;
        let row_bytes = catch(|| Ok(table.stored_columns().map(|it| it.bytes_per_row(group)).sum::<u64>()))?;
        let leaves: usize = table.stored_columns().map(|column| column.leaves.len()).sum();
        let is_small =
            group.columns().iter().map(|it| it.compressed_size() as f64).sum::<f64>() <= SMALL_GROUP as f64;
        let mut opened = Self {
            number,
            rows,
            batch_rows: (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS) as usize,
            read_ahead: context.budget.transfer / leaves.max(1) as u64,
            likely_columns: Vec::new(),
            all_columns: OnceCell::new(),
            readers: table.columns.iter().map(|_| RefCell::new(None)).collect(),
            batches: table.columns.iter().map(|_| OnceCell::new()).collect(),
            batch_start: 0,
            batch_len: 0,
            row: 0,
            failure: OnceCell::new(),
            table,
        };
        opened.likely_columns = opened.prefetch(|column| is_small || column.is_used.get());
        Ok(opened)
    }

    /// Asks for the starts of these columns together, since each would otherwise wait for the one before.
    fn prefetch(&self, is_wanted: impl Fn(&Column) -> bool) -> Vec<Prefetch> {
        let Table { file, footer, columns, .. } = &*self.table;
        let chunks =
            columns.iter().filter(|column| is_wanted(column)).flat_map(|column| match &column.source {
                Source::Stored(stored) => &footer.row_group(self.number).columns()[stored.leaves.clone()],
                Source::Constant(_) => &[],
            });
        let starts =
            chunks.map(|it| it.byte_range()).map(|(start, len)| start..start + len.min(self.read_ahead));
        // A damaged footer is reported when its column is read.
        let ranges =
            join_nearby(catch(|| Ok(starts.collect())).unwrap_or_default(), MAX_GAP.min(self.read_ahead));
        ranges.into_iter().filter_map(|range| file.piece.object.prefetch(range)).collect()
    }

    #[inline]
    pub(super) fn advance(&mut self) -> Result<bool> {
        self.check()?;
        self.row += 1;
        if self.row < self.batch_len { Ok(true) } else { self.next_batch() }
    }

    fn next_batch(&mut self) -> Result<bool> {
        self.batch_start += self.batch_len;
        (self.batch_len, self.row) = (self.batch_rows.min(self.rows - self.batch_start), 0);
        self.batches.fill_with(OnceCell::new);
        if self.batch_len == 0 {
            return Ok(false);
        }
        for (index, column) in self.table.columns.iter().enumerate() {
            if column.is_used.get() {
                self.decode(index);
            }
        }
        self.check().map(|()| true)
    }

    #[inline]
    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// `None` if the column cannot be decoded.
    #[inline(always)]
    fn batch(&self, column: usize) -> Option<&Batch> {
        self.batches[column].get().or_else(|| self.decode(column))
    }

    /// A column that cannot be decoded passes for null, until `parse_row` reports the failure.
    pub(super) fn value(&self, column: usize) -> Value<'_> {
        self.batch(column).map_or(Value::Null, |batch| batch.value(self.row))
    }

    #[inline(always)]
    pub(super) fn common_value(&self, column: usize) -> Option<CommonValue<'_>> {
        self.batch(column)?.common_value(self.row)
    }

    #[cold]
    fn decode(&self, index: usize) -> Option<&Batch> {
        self.check().ok()?;
        let column = &self.table.columns[index];
        column.is_used.set(true);
        let batch = match &column.source {
            Source::Constant(scalar) => Ok(Batch::constant(scalar.clone())),
            Source::Stored(stored) => {
                catch(|| self.read_batch(stored, &mut self.readers[index].borrow_mut()))
            }
        };
        let fail = |error: Error| {
            self.failure.get_or_init(|| error.context(format_args!("in column `{}`", column.name)));
        };
        batch.map(|batch| self.batches[index].get_or_init(|| batch)).map_err(fail).ok()
    }

    fn read_batch(&self, column: &StoredColumn, reader: &mut Option<ColumnReader>) -> Result<Batch> {
        let Table { file, footer, memory, .. } = &*self.table;
        let reader = match reader {
            Some(reader) => reader,
            none => {
                let Self { number, batch_rows, read_ahead, .. } = *self;
                let place = column::Place { file, footer, row_group: number, batch_rows, read_ahead, memory };
                none.insert(column.open(&place)?)
            }
        };
        reader.read(self.batch_start, self.batch_len)
    }

    #[inline]
    pub(in crate::input) fn parse_row<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        match T::deserialize(self.table.projection.of(self)) {
            Ok(parsed) if self.failure.get().is_none() => Ok(parsed),
            _ => self.parse_whole_row(),
        }
    }

    #[inline(never)]
    fn parse_whole_row<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        // Keeping track of the column is slow, so it is done only for a row that has failed.
        let parsed =
            T::deserialize(WholeRow(self)).or_else(|_| serde_path_to_error::deserialize(WholeRow(self)));
        self.check()?;
        parsed.map_err(|error| {
            let (wanted, problem) =
                (std::any::type_name::<T>(), error.to_string().replace("unit value", "null"));
            Error::of(ErrorKind::BadRecord, format_args!("a row is not a `{wanted}`: {problem}"))
        })
    }

    pub(in crate::input) fn build_row<B: Builder>(&self, builder: &B) -> Result<B::Object> {
        self.all_columns.get_or_init(|| self.prefetch(|_| true));
        let field = |column| Some((self.name(column), build::value(self.batch(column)?, self.row, builder)));
        let row = builder.record((0..self.count()).filter_map(field));
        self.check().and(row)
    }

    pub(super) fn write_row(&self, out: &mut BoundedBuffer) -> Result<()> {
        self.all_columns.get_or_init(|| self.prefetch(|_| true));
        let entries = (0..self.count())
            .filter_map(|column| Some((self.name(column), self.batch(column)?.value(self.row))));
        let written = serde_json::Serializer::new(out).collect_map(entries);
        self.check()?;
        written.map_err(|error| match error.is_io() {
            true => io::Error::from(error).into(),
            false => Error::permanent(format_args!("a row of Parquet cannot be written as JSON: {error}")),
        })
    }
}

impl<'a> Cells<'a> for &'a RowGroup {
    fn count(self) -> usize {
        self.table.columns.len()
    }

    #[inline]
    fn name(self, column: usize) -> &'a str {
        &self.table.columns[column].name
    }

    #[inline(always)]
    fn cell(self, column: usize) -> impl Deserializer<'a, Error = de::Error> {
        LazyCell { group: self, column }
    }
}
