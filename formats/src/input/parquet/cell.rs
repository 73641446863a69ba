//! One cell of the current row, as a mapper's own type. Its column is not decoded if that type ignores it.

use serde::de::value::Error;
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::batch::CommonValue;
use super::group::RowGroup;

pub(super) struct LazyCell<'a> {
    pub group: &'a RowGroup,
    pub column: usize,
}

macro_rules! forward_to_value {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'a>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Error> {
            self.group.value(self.column).$method($($name,)* visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for LazyCell<'a> {
    type Error = Error;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.group.common_value(self.column) {
            Some(CommonValue::Unsigned(number)) => visitor.visit_u64(number),
            Some(CommonValue::Finite(number)) => visitor.visit_f64(number),
            Some(CommonValue::Text(text)) => visitor.visit_borrowed_str(text),
            None => self.group.value(self.column).deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.group.common_value(self.column) {
            Some(_) => visitor.visit_some(self),
            None => self.group.value(self.column).deserialize_option(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_value! {
        deserialize_seq() deserialize_tuple(len: usize) deserialize_newtype_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        tuple_struct map struct identifier
    }
}

impl<'a> IntoDeserializer<'a> for LazyCell<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
