//! Lines on stderr in the shape of Hadoop's, which tools such as mrjob parse.

use std::fmt::Display;
use std::time::SystemTime;

use crate::note;

pub(super) fn info(message: impl Display) {
    write("INFO", message);
}

pub(super) fn warn(message: impl Display) {
    write("WARN", message);
}

pub(super) fn error(message: impl Display) {
    write("ERROR", message);
}

fn write(level: &str, message: impl Display) {
    note!("{} {level} mapreduce.Job: {message}", clock(SystemTime::now()));
}

/// `2026-01-01 12:00:00,000`, in UTC.
pub(super) fn clock(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string().replace('T', " ").replace('.', ",").replace('Z', "")
}
