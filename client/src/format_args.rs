//! The flags that say how files are read and written.

use jetmill_config::SpecError;
use jetmill_config::format::{InputFormat, OutputFormat};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct InputFormatArgs {}

impl InputFormatArgs {
    pub fn to_format(&self) -> Result<InputFormat, SpecError> {
        Ok(InputFormat::default())
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct OutputFormatArgs {}

impl OutputFormatArgs {
    pub fn to_format(&self) -> Result<OutputFormat, SpecError> {
        Ok(OutputFormat::default())
    }
}
