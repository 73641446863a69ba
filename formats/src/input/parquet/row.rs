//! Deserializing a whole row, for the types that no projection serves, such as maps.

use serde::de::{Deserializer, MapAccess, Visitor, value as de};
use serde::forward_to_deserialize_any;

use super::batch::Value;
use super::cell::LazyCell;
use super::group::RowGroup;
use crate::input::projection::Cells;

/// A row as a map, which a newtype or an option may wrap, and which an enum of one column may be read from.
pub(super) struct WholeRow<'a>(pub &'a RowGroup);

impl<'a> WholeRow<'a> {
    fn entries(self) -> impl MapAccess<'a, Error = de::Error> {
        let Self(group) = self;
        let entry = move |column| (Value::Text(group.name(column)), LazyCell { group, column });
        de::MapDeserializer::new((0..group.count()).map(entry))
    }
}

impl<'a> Deserializer<'a> for WholeRow<'a> {
    type Error = de::Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_map(self.entries())
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_enum(de::MapAccessDeserializer::new(self.entries()))
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}
