//! The commands that jetmill suggests, spelled so that they work when pasted.

use std::sync::OnceLock;

use jetmill_protocol::JobId;

static FLAGS: OnceLock<String> = OnceLock::new();
static USES_ALLOCATION: OnceLock<bool> = OnceLock::new();

/// Adds these flags and values to every suggestion. Only the first call counts.
///
/// A job that `uses_allocation` must not be resumed on a login node, so its `resume` gets `--slurm`.
pub fn repeat_flags(flags: &[(&str, String)], uses_allocation: bool) {
    USES_ALLOCATION.get_or_init(|| uses_allocation);
    let quote = |value| shlex::try_quote(value).expect("no argument holds a zero byte");
    FLAGS.get_or_init(|| flags.iter().map(|(name, value)| format!(" --{name} {}", quote(value))).collect());
}

pub fn command(verb: &str, job: JobId) -> String {
    let slurm = if verb == "resume" && USES_ALLOCATION.get() == Some(&true) { " --slurm" } else { "" };
    format!("jetmill {verb} {job}{slurm}{}", FLAGS.get().map_or("", String::as_str))
}
