//! The commands that jetmill suggests, spelled so that they work when pasted.

use std::sync::OnceLock;

use jetmill_protocol::JobId;

static FLAGS: OnceLock<String> = OnceLock::new();

/// Adds these flags and values to every suggestion. Takes effect once.
pub fn repeat_flags(flags: &[(&str, String)]) {
    FLAGS.get_or_init(|| flags.iter().map(|(name, value)| format!(" --{name} {}", quote(value))).collect());
}

pub fn command(verb: &str, job: JobId) -> String {
    format!("jetmill {verb} {job}{}", FLAGS.get().map_or("", String::as_str))
}

fn quote(word: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "-_./:,".contains(character);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
