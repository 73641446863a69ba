//! Records as lines of text: their fields, as they are, with tabs between them.

use serde::Serialize;

use super::fields::{FieldKind, Fields, write_json};
use crate::Result;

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
    fn field(&mut self) -> &mut Vec<u8> {
        if std::mem::replace(&mut self.has_fields, true) {
            self.out.push(b'\t');
        }
        self.out
    }
}

impl Fields for Line<'_> {
    #[inline]
    fn plain(&mut self, _: FieldKind, text: &[u8]) -> Result<()> {
        self.field().extend_from_slice(text);
        Ok(())
    }

    fn structured(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        write_json(self.field(), value)
    }
}
