//! Who is running this command, and on which machine.

use std::env;

use jetmill_config::Submitter;
use jetmill_processes::host_name;

/// Containers often set no user name, and then the user's number stands for it.
pub(crate) fn submitter() -> Submitter {
    let name = ["USER", "LOGNAME"].into_iter().filter_map(env::var_os).find(|name| !name.is_empty());
    let user = name.unwrap_or_else(|| format!("uid{}", rustix::process::getuid().as_raw()).into());
    Submitter::new(&user.to_string_lossy(), &host_name())
}
