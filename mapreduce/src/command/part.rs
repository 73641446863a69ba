//! Writing the last stage's records as the lines of a part.

use jetmill_config::command::PartLayout;
use jetmill_protocol::StagedFile;

use super::lines;
use super::native::excerpt;
use crate::engine::Collect;
use crate::engine::tally::Tally;
use crate::output::{Destination, Output};
use crate::{Error, Result};

pub(super) struct Part<'a> {
    output: Output,
    layout: &'a PartLayout,
    written: Option<&'a Tally>,
    line: Vec<u8>,
}

impl<'a> Part<'a> {
    pub(super) fn create(
        destination: Destination,
        layout: &'a PartLayout,
        written: Option<&'a Tally>,
    ) -> Result<Self> {
        Ok(Self { output: Output::create(destination)?, layout, written, line: Vec::new() })
    }

    pub(super) fn finish(self) -> Result<Vec<StagedFile>> {
        self.output.finish()
    }

    /// An empty name stands for the part itself.
    fn route(&mut self, separator: &[u8], parts: [&[u8]; 3]) -> Result<()> {
        self.line.clear();
        parts.iter().for_each(|part| self.line.extend_from_slice(part));
        match lines::find(separator, &self.line) {
            Some(0) => self.output.write_line(&[&self.line[separator.len()..]]),
            Some(end) => self.output.write_line_to(&self.line[..end], &[&self.line[end + separator.len()..]]),
            None => Err(Error::permanent(format_args!(
                "with --route-output each line starts with a name and a separator, but `{}` has none",
                excerpt(&self.line)
            ))),
        }
    }
}

impl Collect for Part<'_> {
    #[inline]
    fn collect(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.written.inspect(|written| written.add(1));
        let parts = [key, self.layout.joiner.as_bytes(), value];
        match &self.layout.route_separator {
            None => self.output.write_line(&parts),
            Some(separator) => self.route(separator.as_bytes(), parts),
        }
    }
}
