//! A row as a line of JSON.

use super::columns;
use super::fields::FieldKind;
use super::row::cells;
use crate::Result;

/// The names of the first `unnamed` cells were made up, so a later one may have the same.
pub(super) fn write(row: &[u8], unnamed: usize, out: &mut Vec<u8>) -> Result<()> {
    out.push(b'{');
    for (index, cell) in cells(row).enumerate() {
        if index >= unnamed && cells(row).take(unnamed).any(|other| other.name == cell.name) {
            return Err(columns::twice(cell));
        } else if index > 0 {
            out.push(b',');
        }
        serde_json::to_writer(&mut *out, str::from_utf8(cell.name)?)?;
        out.push(b':');
        match (cell.kind, cell.text) {
            (FieldKind::Null, _) => out.extend(b"null"),
            (FieldKind::Text | FieldKind::Bytes, _) => serde_json::to_writer(&mut *out, cell.as_str()?)?,
            (FieldKind::Float, b"NaN") => out.extend(br#""NaN""#),
            (FieldKind::Float, b"inf") => out.extend(br#""Infinity""#),
            (FieldKind::Float, b"-inf") => out.extend(br#""-Infinity""#),
            (_, json) => append_on_one_line(json, out),
        }
    }
    out.extend(b"}\n");
    Ok(())
}

/// In valid JSON, a line ending can only be space between tokens.
pub(super) fn append_on_one_line(json: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(json);
    memchr::memchr2_iter(b'\n', b'\r', json).for_each(|at| out[start + at] = b' ');
}
