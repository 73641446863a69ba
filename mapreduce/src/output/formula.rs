//! Keeping text from being run as a formula by a spreadsheet, in a way that can be undone.

/// What goes in front of such text.
pub(super) const ESCAPE: u8 = b'\'';

/// Text that is already escaped needs it again, or unescaping could not tell the two apart.
pub(super) fn needs_escape(text: &[u8]) -> bool {
    let start = text.iter().take_while(|&&byte| byte == ESCAPE || byte == b' ').count();
    match &text[start..] {
        [b'=' | b'@' | b'\t' | b'\r' | b'\n', _, ..] => true,
        signed @ [b'+' | b'-', .., last] => {
            !(last.is_ascii_digit() && str::from_utf8(signed).is_ok_and(|text| text.parse::<f64>().is_ok()))
        }
        _ => false,
    }
}

pub(crate) fn unescape(text: &[u8]) -> &[u8] {
    text.strip_prefix(&[ESCAPE]).filter(|rest| needs_escape(rest)).unwrap_or(text)
}
