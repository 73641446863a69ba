//! The Hadoop-compatible front.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::{ClientError, Result, Site};

/// `args` is what follows `jetmill hadoop`, or the name of a binary linked as `hadoop` or `mapred`.
pub async fn main(args: Vec<OsString>, _site: &Site) -> Result<ExitCode> {
    Err(ClientError::Refused(format!("unknown Hadoop command {args:?}")))
}
