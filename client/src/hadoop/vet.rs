//! The properties that the translation did not use: refused if they could change the result, else named.

use super::properties::Properties;
use super::{classes, log, refusal};
use crate::Result;

const NAMESPACES: [&str; 9] =
    ["mapreduce.", "mapred.", "stream.", "yarn.", "dfs.", "fs.", "io.", "hadoop.", "jetmill."];

/// Each changes the parts unless it has the value beside it.
const UNSUPPORTED: [(&str, &str); 13] = [
    ("aggregate.max.num.unique.values", "9223372036854775807"),
    ("mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs", "false"),
    ("mapreduce.input.linerecordreader.line.maxlength", "2147483647"),
    ("mapreduce.map.skip.maxrecords", "0"),
    ("mapreduce.reduce.skip.maxgroups", "0"),
    ("mapreduce.map.failures.maxpercent", "0"),
    ("mapreduce.reduce.failures.maxpercent", "0"),
    ("stream.map.input", "text"),
    ("stream.map.output", "text"),
    ("stream.reduce.input", "text"),
    ("stream.reduce.output", "text"),
    ("io.compression.codecs", ""),
    ("stream.map.streamprocessor", ""),
];

pub(super) fn check(properties: &Properties) -> Result<()> {
    for (name, harmless) in UNSUPPORTED {
        let is_harmless = |value: &String| value.trim().eq_ignore_ascii_case(harmless);
        if let Some(value) = properties.get(name).filter(|value| !is_harmless(value)) {
            return Err(refusal(format!(
                "{name}={value} would change the result, and jetmill does not support it"
            )));
        }
    }
    for (name, value) in
        properties.unread().filter(|(name, _)| NAMESPACES.iter().any(|space| name.starts_with(space)))
    {
        if name.ends_with(".class") && name.starts_with(['m', 's']) && !is_plain_type(&value) {
            return Err(classes::unsupported(name, &value));
        }
        log::warn(format_args!("{name} has no effect on this job, though its commands can read it"));
    }
    Ok(())
}

/// The classes of keys and values, which are lines of text here.
fn is_plain_type(class: &str) -> bool {
    matches!(classes::simple_name(class), "Text" | "LongWritable")
}
