//! A batch of one column's values, as the Arrow arrays that they were decoded into.
//!
//! The arrays are downcast once here, so that reading a value is one `match`.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, BinaryViewArray, FixedSizeBinaryArray, StringViewArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;
use jetmill_record::Result;

use super::errors::unsupported;
use super::meaning::Meaning;
use super::scalar::{Decimal, Scalar};

pub(super) struct Batch {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Bool(BooleanBuffer),
    Int32(ScalarBuffer<i32>),
    Int64(ScalarBuffer<i64>),
    Float(ScalarBuffer<f32>),
    Double(ScalarBuffer<f64>),
    Text(StringViewArray),
    Json(StringViewArray),
    Bytes(BinaryViewArray),
    FixedBytes(FixedSizeBinaryArray),
    /// Values that mean something other than what is stored, such as dates.
    Converted(Vec<Scalar>, Meaning),
    Constant(Scalar),
    List(OffsetBuffer<i32>, Box<Batch>),
    Map(OffsetBuffer<i32>, Box<[Batch; 2]>),
    Struct(Vec<(String, Batch)>),
}

/// One value of a batch.
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f32),
    Double(f64),
    Text(&'a str),
    Json(&'a str),
    Bytes(&'a [u8]),
    Decimal(&'a Decimal),
    Digits(&'a str),
    Interval(&'a [u32; 3]),
    List(&'a Batch, Range<u32>),
    Map(&'a [Batch; 2], Range<u32>),
    Struct(&'a [(String, Batch)], usize),
}

/// A value of one of the commonest kinds. Unlike a [`Value`], it is small enough to stay in registers.
pub(super) enum CommonValue<'a> {
    Unsigned(u64),
    Finite(f64),
    Text(&'a str),
}

impl<'a> From<&'a Scalar> for Value<'a> {
    fn from(scalar: &'a Scalar) -> Self {
        match scalar {
            Scalar::Null => Self::Null,
            Scalar::Signed(number) => Self::Signed(*number),
            Scalar::Unsigned(number) => Self::Unsigned(*number),
            Scalar::Double(number) => Self::Double(*number),
            Scalar::Text(text) => Self::Text(text),
            Scalar::Bytes(bytes) => Self::Bytes(bytes),
            Scalar::Decimal(decimal) => Self::Decimal(decimal),
            Scalar::Digits(digits) => Self::Digits(digits),
            Scalar::Interval(parts) => Self::Interval(parts),
        }
    }
}

impl Batch {
    pub(super) fn constant(value: Scalar) -> Self {
        Self { nulls: None, values: Values::Constant(value) }
    }

    /// `meanings` has one item for each leaf of the array, in order.
    pub(super) fn new(array: &dyn Array, meanings: &mut dyn Iterator<Item = Meaning>) -> Result<Self> {
        let values = match array.data_type() {
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Values::List(list.offsets().clone(), Box::new(Self::new(list.values(), meanings)?))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let entries = [Self::new(map.keys(), meanings)?, Self::new(map.values(), meanings)?];
                Values::Map(map.offsets().clone(), Box::new(entries))
            }
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let members =
                    members.map(|(field, array)| Ok((field.name().clone(), Self::new(array, meanings)?)));
                Values::Struct(members.collect::<Result<_>>()?)
            }
            _ => Values::of_leaf(array, &meanings.next().unwrap_or(Meaning::AsStored))?,
        };
        Ok(Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), values })
    }

    #[inline(always)]
    pub(super) fn common_value(&self, row: usize) -> Option<CommonValue<'_>> {
        match &self.values {
            _ if self.is_null(row) => None,
            Values::Int32(values) => values[row].try_into().ok().map(CommonValue::Unsigned),
            Values::Int64(values) => values[row].try_into().ok().map(CommonValue::Unsigned),
            Values::Double(values) => Some(values[row]).filter(|it| it.is_finite()).map(CommonValue::Finite),
            Values::Text(values) => Some(CommonValue::Text(values.value(row))),
            _ => None,
        }
    }

    #[inline(always)]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    pub(super) fn value(&self, row: usize) -> Value<'_> {
        if self.is_null(row) {
            return Value::Null;
        }
        // Only the commonest types are inlined, so that they cost no call.
        match &self.values {
            Values::Int64(values) => Value::Signed(values[row]),
            Values::Double(values) => Value::Double(values[row]),
            Values::Text(values) => Value::Text(values.value(row)),
            _ => self.any_value(row),
        }
    }

    fn any_value(&self, row: usize) -> Value<'_> {
        let span = |offsets: &OffsetBuffer<i32>| offsets[row] as u32..offsets[row + 1] as u32;
        match &self.values {
            Values::Bool(values) => Value::Bool(values.value(row)),
            Values::Int32(values) => Value::Signed(values[row].into()),
            Values::Int64(values) => Value::Signed(values[row]),
            Values::Float(values) => Value::Float(values[row]),
            Values::Double(values) => Value::Double(values[row]),
            Values::Text(values) => Value::Text(values.value(row)),
            Values::Json(values) => Value::Json(values.value(row)),
            Values::Bytes(values) => Value::Bytes(values.value(row)),
            Values::FixedBytes(values) => Value::Bytes(values.value(row)),
            Values::Converted(values, _) => (&values[row]).into(),
            Values::Constant(value) => value.into(),
            Values::List(offsets, items) => Value::List(items, span(offsets)),
            Values::Map(offsets, entries) => Value::Map(entries, span(offsets)),
            Values::Struct(members) => Value::Struct(members, row),
        }
    }

    pub(super) fn meaning(&self) -> &Meaning {
        match &self.values {
            Values::Converted(_, meaning) => meaning,
            _ => &Meaning::AsStored,
        }
    }

    pub(super) fn items(&self, rows: Range<u32>) -> impl ExactSizeIterator<Item = Value<'_>> {
        rows.map(|row| self.value(row as usize))
    }
}

impl Values {
    fn of_leaf(array: &dyn Array, meaning: &Meaning) -> Result<Self> {
        let (int32, int64) = (|| array.as_primitive::<Int32Type>(), || array.as_primitive::<Int64Type>());
        let of_bytes = |bytes: Option<&[u8]>| bytes.map_or(Ok(Scalar::Null), |bytes| meaning.of_bytes(bytes));
        Ok(match (array.data_type(), meaning) {
            (DataType::Boolean, _) => Self::Bool(array.as_boolean().values().clone()),
            (DataType::Float32, _) => Self::Float(array.as_primitive::<Float32Type>().values().clone()),
            (DataType::Float64, _) => Self::Double(array.as_primitive::<Float64Type>().values().clone()),
            (DataType::Utf8View, Meaning::Json) => Self::Json(array.as_string_view().clone()),
            (DataType::Utf8View, _) => Self::Text(array.as_string_view().clone()),
            (DataType::Int32, Meaning::AsStored) => Self::Int32(int32().values().clone()),
            (DataType::Int64, Meaning::AsStored) => Self::Int64(int64().values().clone()),
            (DataType::BinaryView, Meaning::AsStored) => Self::Bytes(array.as_binary_view().clone()),
            (DataType::FixedSizeBinary(_), Meaning::AsStored) => {
                Self::FixedBytes(array.as_fixed_size_binary().clone())
            }
            (DataType::Int32, _) => Self::Converted(
                int32().values().iter().map(|&it| meaning.of_int32(it)).collect(),
                meaning.clone(),
            ),
            (DataType::Int64, _) => Self::Converted(
                int64().values().iter().map(|&it| meaning.of_int64(it)).collect(),
                meaning.clone(),
            ),
            (DataType::BinaryView, _) => Self::Converted(
                array.as_binary_view().iter().map(of_bytes).collect::<Result<_>>()?,
                meaning.clone(),
            ),
            (DataType::FixedSizeBinary(_), _) => Self::Converted(
                array.as_fixed_size_binary().iter().map(of_bytes).collect::<Result<_>>()?,
                meaning.clone(),
            ),
            (other, _) => return Err(unsupported(format_args!("it has values of the type {other}"))),
        })
    }
}
