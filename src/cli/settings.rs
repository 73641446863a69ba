//! The settings that the command line's flags override, and how another command would be given the same.

use std::collections::BTreeMap;
use std::env;

use jetmill_config::SettingsError;
use jetmill_config::settings::{Settings, WorkerSettings};
use jetmill_launch::Connection;

use super::{CapacityFlags, Cli, Command, GlobalFlags, UpFlags};

impl Cli {
    /// A flag beats the environment, which beats the file.
    pub fn settings(&self, connection: Option<&Connection>) -> Result<Settings, SettingsError> {
        let flags = &self.global;
        let variable = |name: &str| Some(env::var_os(name)?.to_string_lossy().into_owned());
        let file = Settings::find_file(flags.config.clone());
        let mut settings = Settings::load(file.as_deref(), variable)?;

        if let Some(url) = &flags.nats {
            settings.nats.url = (!url.is_empty()).then(|| url.clone().into());
        } else if self.names_embedded_store() {
            // A flag says where to look, so it also beats a cluster named in the environment.
            settings.nats.url = None;
        }
        settings.nats.cluster = flags.cluster.clone().unwrap_or(settings.nats.cluster);
        settings.nats = connection.map_or(settings.nats, Connection::nats_settings);
        settings.store = flags.store.clone().or(settings.store);
        settings.log_format = flags.log_format.unwrap_or(settings.log_format);
        settings.coordinator.autoscaled_pool = match &self.command {
            Command::Coordinator { autoscaled_pool, .. } => autoscaled_pool.clone(),
            Command::Up(UpFlags { slurm: true, .. }) => Some(settings.worker.pool.clone()),
            _ => None,
        };
        match &self.command {
            Command::Run { machine, .. } | Command::Resume { machine, .. } => {
                machine.capacity.apply(&mut settings.worker);
                settings.coordinator.http = machine.http.flatten().unwrap_or(settings.coordinator.http);
            }
            Command::Coordinator { http, .. }
            | Command::Dashboard { http }
            | Command::Up(UpFlags { http, .. }) => {
                settings.coordinator.http = http.unwrap_or(settings.coordinator.http);
            }
            Command::Worker { capacity, pool, grace, http, name, slurm } => {
                let worker = &mut settings.worker;
                if *slurm {
                    // These were set for some other machine, such as the laptop that the job was tried on.
                    (worker.slots, worker.memory, worker.gpus) = Default::default();
                }
                capacity.apply(worker);
                worker.pool = pool.as_ref().unwrap_or(&worker.pool).clone();
                worker.grace = grace.unwrap_or(worker.grace);
                worker.http = http.or(worker.http);
                worker.name.clone_from(name);
            }
            _ => {}
        }
        settings.validate()?;
        Ok(settings)
    }

    pub fn names_embedded_store(&self) -> bool {
        match &self.command {
            Command::Resume { .. } if self.command.uses_allocation() => true,
            Command::Up(_) => false,
            command => self.global.store.is_some() && !command.needs_cluster(),
        }
    }

    /// The variables that lead another command to this one's cluster and store.
    pub fn place_variables(&self, settings: &Settings) -> BTreeMap<&'static str, String> {
        let GlobalFlags { cluster, store, config, .. } = &self.global;
        let nats = settings.nats.url.as_ref().map(|url| url.expose().to_owned());
        let config = config.as_ref().map(|path| path.display().to_string());
        let variables = [
            ("JETMILL_CONFIG", config),
            ("JETMILL_NATS", nats),
            ("JETMILL_CLUSTER", cluster.clone()),
            ("JETMILL_STORE", store.clone()),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// The flags that another command would need in order to find this one's job.
    pub fn place_flags(&self, settings: &Settings) -> Vec<(&'static str, String)> {
        let GlobalFlags { nats, cluster, store, config, .. } = &self.global;
        let nats = match (&self.command, nats) {
            (Command::Run { .. }, _) => settings.nats.url.as_ref().map(|_| String::new()),
            (_, Some(url)) if url.contains('@') => Some("URL".to_owned()),
            (_, url) => url.clone(),
        };
        let config = config.as_ref().map(|path| path.display().to_string());
        let flags =
            [("config", config), ("nats", nats), ("cluster", cluster.clone()), ("store", store.clone())];
        flags.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

impl CapacityFlags {
    fn apply(&self, worker: &mut WorkerSettings) {
        worker.slots = self.slots.or(worker.slots);
        worker.memory = self.memory.or(worker.memory);
        worker.gpus = self.gpus.or(worker.gpus);
        worker.work_dir = self.work_dir.clone().or(worker.work_dir.take());
    }
}
