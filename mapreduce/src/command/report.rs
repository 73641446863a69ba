//! A command's stderr: counters and status go to the attempt, and the rest to its log.

use std::io::{self, Write};

use crate::task::Attempt;

/// How much is kept to work out why a command failed.
const TAIL_BYTES: usize = 4 << 10;

pub(super) struct Report<'a> {
    /// `None` drops counters and status.
    attempt: Option<&'a Attempt>,
    prefix: &'a str,
    unwritten: Vec<u8>,
    tail: Vec<u8>,
}

impl<'a> Report<'a> {
    pub(super) fn new(attempt: Option<&'a Attempt>, prefix: &'a str) -> Self {
        Self { attempt, prefix, unwritten: Vec::new(), tail: Vec::new() }
    }

    pub(super) fn take(&mut self, line: &[u8]) {
        let order = line.strip_prefix(self.prefix.as_bytes());
        if order.and_then(|order| self.obey(&String::from_utf8_lossy(order))).is_none() {
            self.unwritten.extend_from_slice(line);
            self.unwritten.push(b'\n');
        }
    }

    /// A malformed order is left for the log, where its author can find it.
    fn obey(&self, order: &str) -> Option<()> {
        let Some(attempt) = self.attempt else { return Some(()) };
        match order.split_once(':')? {
            ("status", status) => attempt.set_status(status.trim().to_owned()),
            ("counter", counter) => {
                let (group, rest) = counter.trim().trim_end_matches(',').split_once(',')?;
                let (name, amount) = rest.split_once(',')?;
                attempt.count(group, name, amount.parse().ok()?);
            }
            _ => return None,
        }
        Some(())
    }

    /// Writes to this process's own stderr, which the worker stores and bounds.
    pub(super) fn flush(&mut self) {
        // A log that cannot be written is no reason to lose the work.
        let _ = io::stderr().write_all(&self.unwritten);
        self.tail.append(&mut self.unwritten);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    pub(super) fn tail(&self) -> String {
        String::from_utf8_lossy(&self.tail).into_owned()
    }
}
