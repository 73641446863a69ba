//! An output directory, read into memory.

use std::collections::BTreeMap;
use std::fmt;

/// Two are equal if they are byte for byte the same, `_SUCCESS` and any leftovers included.
#[derive(Clone, PartialEq)]
pub struct Output {
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Output {
    pub fn names(&self) -> Vec<&str> {
        self.files.keys().map(String::as_str).collect()
    }

    /// The `part-*` files at the top of the directory, in order.
    pub fn parts(&self) -> Vec<&[u8]> {
        self.files.iter().filter(|(name, _)| name.starts_with("part-")).map(|(_, bytes)| &bytes[..]).collect()
    }

    #[track_caller]
    pub fn file(&self, name: &str) -> String {
        assert!(self.files.contains_key(name), "no {name} among {:?}", self.names());
        String::from_utf8_lossy(&self.files[name]).into_owned()
    }

    /// The parts, one after another.
    pub fn bytes(&self) -> Vec<u8> {
        self.parts().concat()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }

    /// The lines of all parts, in byte order.
    pub fn sorted_lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.text().split_terminator('\n').map(str::to_owned).collect();
        lines.sort();
        lines
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, bytes) in &self.files {
            write!(f, "\n  {name}, {} bytes: {}", bytes.len(), bytes[..bytes.len().min(120)].escape_ascii())?;
        }
        Ok(())
    }
}
