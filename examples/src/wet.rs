//! An input format of a job's own: Common Crawl's WET files, which hold the text of web pages.
//!
//! A file is a run of WARC records, each gzipped by itself. A record is a version line, headers, a blank
//! line, as many bytes as `Content-Length` says, and two line endings.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use jetmill_mapreduce::{Error, InputFile, InputFormat, RecordReader, Result};

/// Far above any real page. Damage must not be taken for a request for memory.
const MAX_TEXT_BYTES: u64 = 64 << 20;
const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Page {
    pub url: String,
    /// ISO 639-3 codes with commas between them, the likeliest first. It may be empty.
    pub languages: String,
    pub text: Vec<u8>,
}

/// A crawl has tens of thousands of files, so there is no need to cut one: `cut` keeps its default.
pub struct Wet;

impl InputFormat for Wet {
    type Record = Page;

    fn open(&self, file: InputFile, _: Range<u64>) -> Result<Box<dyn RecordReader<Record = Page>>> {
        let source = BufReader::with_capacity(256 << 10, file.decompressed()?);
        Ok(Box::new(Pages { source, line: Vec::new(), page: Page::default(), position: 0, start: 0 }))
    }
}

struct Pages {
    source: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    /// Overwritten by each record, so its buffers are reused.
    page: Page,
    position: u64,
    start: u64,
}

impl Pages {
    /// Returns false at the end of the file.
    fn read_line(&mut self) -> Result<bool> {
        self.line.clear();
        self.position += self.source.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line)? as u64;
        Ok(!self.line.is_empty())
    }

    /// Reads what follows a version line. Returns whether it is a page, and not a note about the crawl.
    fn read_record(&mut self) -> Result<bool> {
        let (mut is_page, mut length) = (false, None);
        self.page.url.clear();
        self.page.languages.clear();
        while self.read_line()? && !self.line.trim_ascii().is_empty() {
            let line = String::from_utf8_lossy(&self.line);
            let (name, value) = line.split_once(':').unwrap_or_default();
            let (is, value) = (|wanted| name.eq_ignore_ascii_case(wanted), value.trim());
            if is("WARC-Type") {
                is_page = value == "conversion";
            } else if is("WARC-Target-URI") {
                value.clone_into(&mut self.page.url);
            } else if is("WARC-Identified-Content-Language") {
                value.clone_into(&mut self.page.languages);
            } else if is("Content-Length") {
                length = value.parse().ok().filter(|&length| length <= MAX_TEXT_BYTES);
            }
        }
        let length =
            length.ok_or_else(|| Error::permanent("a record has no Content-Length of up to 64 MiB"))?;
        self.page.text.clear();
        if self.source.by_ref().take(length).read_to_end(&mut self.page.text)? as u64 != length {
            return Err(Error::permanent("the file ends in the middle of a record"));
        }
        self.position += length;
        Ok(is_page)
    }
}

impl RecordReader for Pages {
    type Record = Page;

    fn advance(&mut self) -> Result<bool> {
        loop {
            self.start = self.position;
            if !self.read_line()? {
                return Ok(false);
            } else if self.line.starts_with(b"WARC/") {
                if self.read_record()? {
                    return Ok(true);
                }
            } else if !self.line.trim_ascii().is_empty() {
                return Err(Error::permanent("this is not a WET file: a record must start with `WARC/`"));
            }
        }
    }

    fn record(&self) -> &Page {
        &self.page
    }

    fn offset(&self) -> Option<u64> {
        Some(self.start)
    }

    fn text(&self) -> Option<Cow<'_, [u8]>> {
        Some(self.page.url.as_bytes().into())
    }
}
