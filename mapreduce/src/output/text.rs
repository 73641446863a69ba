//! Keys and values as lines of text.
//!
//! A record is its fields with tabs between them. Strings and bytes are written as they are, each member of
//! a tuple is a field, `()` is no field, `None` is an empty one, and anything with more structure is JSON.

use std::fmt::{self, Debug};
use std::io::{self, Write};

use serde::ser::{self, Impossible, Serialize, Serializer};

use crate::{Error, Result};

/// Appends the fields of one record, without a line ending.
pub(super) struct Line<'a> {
    out: &'a mut Vec<u8>,
    has_fields: bool,
}

impl<'a> Line<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, has_fields: false }
    }

    #[inline]
    pub(super) fn append(&mut self, part: &(impl Serialize + ?Sized)) -> Result<()> {
        self.append_any(part)
            .map_err(|error| Error::permanent(format_args!("cannot write a record as text: {error}")))
    }

    #[inline]
    fn append_any(&mut self, part: &(impl Serialize + ?Sized)) -> Result<(), Stop> {
        match part.serialize(&mut *self) {
            Err(Stop::Structured) => write_json(self.field(), part).map_err(ser::Error::custom),
            done => done,
        }
    }

    #[inline]
    fn field(&mut self) -> &mut Vec<u8> {
        if std::mem::replace(&mut self.has_fields, true) {
            self.out.push(b'\t');
        }
        self.out
    }

    fn float(&mut self, number: impl Debug) -> Result<(), Stop> {
        // Unlike `Display`, this keeps the point of 3.0 and uses an exponent for 1e300.
        write!(self.field(), "{number:?}").map_err(ser::Error::custom)
    }
}

/// Writes compact JSON, in which bytes are a string and not a list of numbers.
pub(super) fn write_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> serde_json::Result<()> {
    struct BytesAsText;

    impl serde_json::ser::Formatter for BytesAsText {
        fn write_byte_array<W: Write + ?Sized>(&mut self, writer: &mut W, bytes: &[u8]) -> io::Result<()> {
            Ok(serde_json::to_writer(writer, &String::from_utf8_lossy(bytes))?)
        }
    }

    value.serialize(&mut serde_json::Serializer::with_formatter(out, BytesAsText))
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Stop {
    /// Nothing was written, and the value needs JSON.
    #[error("the value is not a plain field")]
    Structured,
    #[error("{0}")]
    Failed(String),
}

impl ser::Error for Stop {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Failed(message.to_string())
    }
}

macro_rules! integers {
    ($($method:ident($type:ty)),*) => {$(
        fn $method(self, number: $type) -> Result<(), Stop> {
            self.serialize_str(itoa::Buffer::new().format(number))
        }
    )*};
}

macro_rules! structured {
    ($($method:ident($($argument:ty),*) -> $state:ident;)*) => {$(
        type $state = Impossible<(), Stop>;

        fn $method(self, $(_: $argument),*) -> Result<Self::$state, Stop> {
            Err(Stop::Structured)
        }
    )*};
}

type Name = &'static str;

impl Serializer for &mut Line<'_> {
    type Ok = ();
    type Error = Stop;
    type SerializeTuple = Self;

    integers!(
        serialize_u8(u8),
        serialize_u16(u16),
        serialize_u32(u32),
        serialize_u64(u64),
        serialize_u128(u128)
    );
    integers!(
        serialize_i8(i8),
        serialize_i16(i16),
        serialize_i32(i32),
        serialize_i64(i64),
        serialize_i128(i128)
    );

    structured! {
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_struct(Name, usize) -> SerializeStruct;
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant;
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant;
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Stop> {
        self.field().extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<(), Stop> {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_char(self, character: char) -> Result<(), Stop> {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    fn serialize_bool(self, truth: bool) -> Result<(), Stop> {
        self.serialize_str(if truth { "true" } else { "false" })
    }

    fn serialize_f32(self, number: f32) -> Result<(), Stop> {
        self.float(number)
    }

    fn serialize_f64(self, number: f64) -> Result<(), Stop> {
        self.float(number)
    }

    fn serialize_none(self) -> Result<(), Stop> {
        self.serialize_str("")
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Stop> {
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Result<(), Stop> {
        Ok(())
    }

    fn serialize_unit_struct(self, _: Name) -> Result<(), Stop> {
        Ok(())
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<(), Stop> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<(), Stop> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        _: &T,
    ) -> Result<(), Stop> {
        Err(Stop::Structured)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Stop> {
        Ok(self)
    }
}

impl ser::SerializeTuple for &mut Line<'_> {
    type Ok = ();
    type Error = Stop;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Stop> {
        self.append_any(value)
    }

    fn end(self) -> Result<(), Stop> {
        Ok(())
    }
}
