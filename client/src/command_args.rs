//! The flags of a job whose map and reduce are commands.

use jetmill_config::SpecError;
use jetmill_config::command::CommandSpec;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct CommandArgs {
    /// The mapper: a shell command that reads lines and writes KEY<TAB>VALUE lines
    #[arg(long, value_name = "CMD")]
    pub map: Option<String>,
    /// A command that shrinks each map's output before the shuffle
    #[arg(long, value_name = "CMD")]
    pub combine: Option<String>,
    /// The reducer: a shell command that reads the mappers' lines, sorted by key
    #[arg(long, value_name = "CMD")]
    pub reduce: Option<String>,
}

impl CommandArgs {
    pub fn to_spec(&self) -> Result<CommandSpec, SpecError> {
        Ok(CommandSpec { map: self.map.clone(), combine: self.combine.clone(), reduce: self.reduce.clone() })
    }
}
