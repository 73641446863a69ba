//! Steps whose map and reduce are commands that read and write lines.

use std::sync::Arc;

use jetmill_config::StepSpec;
use jetmill_config::command::CommandSpec;

use crate::task::{Attempt, Program};
use crate::{Error, Result};

/// The program that runs `commands` for one attempt of `step`.
pub(crate) fn program(
    _commands: &CommandSpec,
    _step: &StepSpec,
    _attempt: &Arc<Attempt>,
) -> Result<Box<dyn Program>> {
    Err(Error::refused("this program cannot run commands"))
}
