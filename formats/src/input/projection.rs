//! Showing a struct only the columns that it has fields for.
//!
//! The first row is shown whole, and proves that the struct ignores all the other columns. One that denies
//! unknown fields, or reads more than it declares, fails that test and is always shown whole rows.

use std::cell::OnceCell;
use std::marker::PhantomData;

use serde::de::value::{BorrowedStrDeserializer, Error};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde::forward_to_deserialize_any;

/// A row whose cells can be read in any order.
pub(super) trait Cells<'a>: Copy {
    fn count(self) -> usize;

    fn name(self, column: usize) -> &'a str;

    fn cell(self, column: usize) -> impl Deserializer<'a, Error = Error>;
}

/// The columns of one file that one struct reads.
#[derive(Default)]
pub(super) struct Projection(OnceCell<Chosen>);

struct Chosen {
    fields: &'static [&'static str],
    /// The column of each field that has one, in the order of the fields.
    columns: Vec<usize>,
}

impl Projection {
    /// Deserializes only structs. After any error, the caller must try the whole row for a verdict.
    #[inline]
    pub(super) fn of<'a>(&self, cells: impl Cells<'a>) -> impl Deserializer<'a, Error = Error> {
        Projected { projection: self, cells }
    }
}

/// An error that nobody will read, and that costs no allocation.
pub(super) fn give_up() -> Error {
    Error::custom("")
}

struct Projected<'p, C> {
    projection: &'p Projection,
    cells: C,
}

impl<'a, C: Cells<'a>> Projected<'_, C> {
    #[inline(never)]
    fn try_whole_row<V: Visitor<'a>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Self { projection, cells } = self;
        let is_field = |column| fields.contains(&cells.name(column));
        let parsed = visitor.visit_map(Entries::new(cells, 0..cells.count(), is_field))?;
        let column_of = |field: &&str| (0..cells.count()).find(|&column| cells.name(column) == *field);
        projection
            .0
            .get_or_init(|| Chosen { fields, columns: fields.iter().filter_map(column_of).collect() });
        Ok(parsed)
    }
}

impl<'a, C: Cells<'a>> Deserializer<'a> for Projected<'_, C> {
    type Error = Error;

    #[inline]
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Self { projection, cells } = self;
        match projection.0.get() {
            // With a column for every field, no name needs comparing.
            Some(Chosen { fields: known, columns })
                if std::ptr::eq(*known, fields) && columns.len() == fields.len() =>
            {
                visitor.visit_seq(InOrder { cells, columns })
            }
            Some(Chosen { fields: known, columns }) if std::ptr::eq(*known, fields) => {
                visitor.visit_map(Entries::new(cells, columns.iter().copied(), |_| true))
            }
            _ => self.try_whole_row(fields, visitor),
        }
    }

    fn deserialize_any<V: Visitor<'a>>(self, _: V) -> Result<V::Value, Error> {
        Err(give_up())
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

struct InOrder<'p, C> {
    cells: C,
    columns: &'p [usize],
}

impl<'a, C: Cells<'a>> SeqAccess<'a> for InOrder<'_, C> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(&column) = self.columns.split_off_first() else { return Ok(None) };
        seed.deserialize(self.cells.cell(column)).map(Some)
    }

    /// serde's own version of this is not inlined, so each field would go through memory.
    #[inline(always)]
    fn next_element<T: Deserialize<'a>>(&mut self) -> Result<Option<T>, Error> {
        self.next_element_seed(PhantomData)
    }
}

struct Entries<C, I, F> {
    cells: C,
    columns: I,
    current: usize,
    may_read: F,
}

impl<C, I, F: Fn(usize) -> bool> Entries<C, I, F> {
    fn new(cells: C, columns: I, may_read: F) -> Self {
        Self { cells, columns, current: 0, may_read }
    }
}

impl<'a, C: Cells<'a>, I: Iterator<Item = usize>, F: Fn(usize) -> bool> MapAccess<'a> for Entries<C, I, F> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(column) = self.columns.next() else { return Ok(None) };
        self.current = column;
        seed.deserialize(BorrowedStrDeserializer::new(self.cells.name(column))).map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        match (self.may_read)(self.current) {
            true => seed.deserialize(self.cells.cell(self.current)),
            false => seed.deserialize(OnlyIgnored),
        }
    }
}

struct OnlyIgnored;

impl<'a> Deserializer<'a> for OnlyIgnored {
    type Error = Error;

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_any<V: Visitor<'a>>(self, _: V) -> Result<V::Value, Error> {
        Err(give_up())
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}
