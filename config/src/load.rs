//! Reading [`Settings`]: the defaults, then the file, then the environment. The caller lays its flags on top.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use crate::settings::{Secret, Settings};
use crate::{URL_KEY, check_name};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub String);

/// The number of the line that holds the byte at `offset`.
fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

impl Settings {
    /// The settings file: the one that a flag names, or `JETMILL_CONFIG`, or the one in this directory.
    pub fn find_file(from_flag: Option<PathBuf>) -> Option<PathBuf> {
        let named = from_flag.or_else(|| std::env::var_os("JETMILL_CONFIG").map(PathBuf::from));
        let named = named.filter(|path| !path.as_os_str().is_empty());
        named.or_else(|| Some(PathBuf::from("jetmill.toml")).filter(|path| path.exists()))
    }

    /// `variable` looks a name up in the environment.
    pub fn load(
        file: Option<&Path>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, SettingsError> {
        let mut settings = file.map(Self::read).transpose()?.unwrap_or_default();
        settings.apply(&Environment(variable))?;
        Ok(settings)
    }

    pub fn validate(&self) -> Result<(), SettingsError> {
        for (what, name) in [("cluster", &self.nats.cluster), ("pool", &self.worker.pool)] {
            check_name(what, name).map_err(|error| SettingsError(error.0))?;
        }
        let problem = if self.worker.slots == Some(0) {
            "a worker needs at least 1 slot"
        } else if self.coordinator.worker_timeout.min(self.coordinator.lease) < Duration::from_secs(1) {
            "the coordinator's worker-timeout and lease must be at least 1s"
        } else if self.coordinator.retention.is_some_and(|time| time < Duration::from_secs(1)) {
            "the coordinator's retention must be at least 1s: to keep jobs for ever, leave it unset"
        } else {
            return Ok(());
        };
        Err(SettingsError(problem.into()))
    }

    fn read(file: &Path) -> Result<Self, SettingsError> {
        let name = file.display();
        let text = std::fs::read_to_string(file)
            .map_err(|error| SettingsError(format!("cannot read the settings file {name}: {error}")))?;
        // The error's own display would quote the line, which may hold a password.
        let mut settings: Self = toml::from_str(&text).map_err(|error| {
            let line = line_at(&text, error.span().unwrap_or_default().start);
            SettingsError(format!("{name}, line {line}: {}", error.message()))
        })?;
        settings.rebase(file.parent().unwrap_or(file));
        Ok(settings)
    }

    /// A relative path in a file starts at that file's directory.
    fn rebase(&mut self, directory: &Path) {
        if let Some(store) = self.store.as_mut().filter(|store| !store.contains("://")) {
            *store = directory.join(&*store).to_string_lossy().into_owned();
        }
        let nats = &mut self.nats;
        let paths = [
            &mut nats.nkey_file,
            &mut nats.credentials_file,
            &mut nats.ca_file,
            &mut nats.cert_file,
            &mut nats.key_file,
            &mut self.worker.work_dir,
        ];
        for path in paths.into_iter().flatten() {
            *path = directory.join(&*path);
        }
        for path in self.buckets.values_mut().filter_map(|bucket| bucket.credentials_file.as_mut()) {
            // Task processes read it too, from directories of their own.
            *path = std::path::absolute(directory.join(&*path)).unwrap_or_default();
        }
    }

    fn apply(&mut self, from: &Environment<impl Fn(&str) -> Option<String>>) -> Result<(), SettingsError> {
        let Self { store, log_format, nats, coordinator, worker, url_key, buckets: _ } = self;
        from.option("JETMILL_STORE", store)?;
        from.value("JETMILL_LOG_FORMAT", log_format)?;
        from.secret(URL_KEY, url_key)?;

        from.secret("JETMILL_NATS", &mut nats.url)?;
        from.value("JETMILL_CLUSTER", &mut nats.cluster)?;
        from.option("JETMILL_NATS_USER", &mut nats.user)?;
        from.secret("JETMILL_NATS_PASSWORD", &mut nats.password)?;
        from.secret("JETMILL_NATS_TOKEN", &mut nats.token)?;
        from.option("JETMILL_NATS_NKEY_FILE", &mut nats.nkey_file)?;
        from.option("JETMILL_NATS_CREDENTIALS_FILE", &mut nats.credentials_file)?;
        from.option("JETMILL_NATS_CA_FILE", &mut nats.ca_file)?;
        from.option("JETMILL_NATS_CERT_FILE", &mut nats.cert_file)?;
        from.option("JETMILL_NATS_KEY_FILE", &mut nats.key_file)?;

        from.value("JETMILL_COORDINATOR_HTTP", &mut coordinator.http)?;
        from.secret("JETMILL_HTTP_TOKEN", &mut coordinator.http_token)?;
        from.duration("JETMILL_COORDINATOR_WORKER_TIMEOUT", &mut coordinator.worker_timeout)?;
        from.duration("JETMILL_COORDINATOR_LEASE", &mut coordinator.lease)?;
        from.duration("JETMILL_COORDINATOR_BACKUP_AFTER", &mut coordinator.backup_after)?;
        from.duration("JETMILL_COORDINATOR_KEEP_FAILED", &mut coordinator.keep_failed)?;
        let retention = |time: humantime::Duration| Some(time.into());
        from.set("JETMILL_COORDINATOR_RETENTION", &mut coordinator.retention, retention)?;
        from.value("JETMILL_COORDINATOR_CACHE_LIMIT", &mut coordinator.cache_limit)?;

        from.value("JETMILL_WORKER_POOL", &mut worker.pool)?;
        from.option("JETMILL_WORKER_SLOTS", &mut worker.slots)?;
        from.option("JETMILL_WORKER_MEMORY", &mut worker.memory)?;
        from.option("JETMILL_WORKER_GPUS", &mut worker.gpus)?;
        from.option("JETMILL_WORKER_WORK_DIR", &mut worker.work_dir)?;
        from.duration("JETMILL_WORKER_GRACE", &mut worker.grace)?;
        from.option("JETMILL_WORKER_HTTP", &mut worker.http)
    }
}

struct Environment<F>(F);

impl<F: Fn(&str) -> Option<String>> Environment<F> {
    fn value<T: FromStr<Err: Display>>(&self, name: &str, setting: &mut T) -> Result<(), SettingsError> {
        self.set(name, setting, |value| value)
    }

    fn option<T: FromStr<Err: Display>>(
        &self,
        name: &str,
        setting: &mut Option<T>,
    ) -> Result<(), SettingsError> {
        self.set(name, setting, Some)
    }

    fn secret(&self, name: &str, setting: &mut Option<Secret>) -> Result<(), SettingsError> {
        self.set(name, setting, |text: String| Some(text.into()))
    }

    fn duration(&self, name: &str, setting: &mut Duration) -> Result<(), SettingsError> {
        self.set(name, setting, <humantime::Duration as Into<Duration>>::into)
    }

    /// An empty variable counts as unset, since that is how compose files pass one that is. A line
    /// ending is dropped, since a Kubernetes secret made with `echo` has one.
    fn set<P: FromStr<Err: Display>, T>(
        &self,
        name: &str,
        setting: &mut T,
        wrap: fn(P) -> T,
    ) -> Result<(), SettingsError> {
        let text = self.0(name).unwrap_or_default();
        let text = text.trim_end_matches(['\r', '\n']);
        if !text.is_empty() {
            *setting = wrap(text.parse().map_err(|error| SettingsError(format!("{name}={text}: {error}")))?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Size;

    /// A link to the sample at the top of the repository. `cargo package` copies it into this crate.
    const SAMPLE: &str = include_str!("../jetmill.toml");

    fn load(file: &str, environment: &[(&str, &str)]) -> Result<Settings, SettingsError> {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("jetmill.toml");
        std::fs::write(&path, file).unwrap();
        let variable = |name: &str| Some(environment.iter().find(|pair| pair.0 == name)?.1.to_owned());
        Settings::load(Some(&path), variable)
    }

    #[test]
    fn the_environment_beats_the_file_which_beats_the_defaults() {
        let file = "\u{feff}[worker]\r\nslots = 3\r\npool = 'file'\r\nmemory = '1GiB'\r\n";
        let worker =
            load(file, &[("JETMILL_WORKER_SLOTS", "5"), ("JETMILL_WORKER_POOL", "")]).unwrap().worker;
        assert_eq!((worker.slots, worker.memory), (Some(5), Some(Size::mib(1024))));
        assert_eq!((worker.pool.as_str(), worker.grace), ("file", Duration::from_secs(8)));
    }

    #[test]
    fn a_line_ending_is_no_part_of_a_variable() {
        let nats = load("", &[("JETMILL_NATS_TOKEN", "a b \n"), ("JETMILL_CLUSTER", "blue\r")]).unwrap().nats;
        assert_eq!((nats.token.unwrap().expose(), nats.cluster.as_str()), ("a b ", "blue"));
    }

    #[test]
    fn mistakes_are_located_and_quote_no_secret() {
        let problem = load("[nats]\n\npasword = 'hunter2'", &[]).unwrap_err().0;
        assert!(problem.contains("line 3: unknown field `pasword`") && problem.contains("`password`"));
        assert!(!problem.contains("hunter2"));
        let problem = load("[nats]\npassword = 86753091", &[]).unwrap_err().0;
        assert!(problem.ends_with("line 2: put this value in quotes"), "{problem}");
        let problem = load("", &[("JETMILL_WORKER_GRACE", "soon")]).unwrap_err().0;
        assert!(problem.starts_with("JETMILL_WORKER_GRACE=soon"), "{problem}");
    }

    #[test]
    fn paths_start_at_the_file() {
        let settings = load("store = 'here'\n[nats]\nca-file = 'ca.pem'", &[]).unwrap();
        let store = settings.store.unwrap();
        assert!(Path::new(&store).is_absolute());
        assert_eq!(settings.nats.ca_file.unwrap().parent(), Path::new(&store).parent());
    }

    #[test]
    fn every_line_of_the_sample_says_the_same_as_its_variable() {
        assert_eq!(load(SAMPLE, &[]), Ok(Settings::default()));
        let (mut file, mut environment) = (String::new(), Vec::new());
        for line in SAMPLE.lines() {
            match line.strip_prefix('#').and_then(|line| line.split_once(" # ")) {
                Some((assignment, name)) => {
                    file += &format!("{assignment}\n");
                    environment
                        .push((name, assignment.split_once(" = ").unwrap().1.trim().trim_matches('"')));
                }
                None => file += &format!("{line}\n"),
            }
        }
        assert!(environment.len() > 20);
        assert_eq!(load(&file, &[]).unwrap(), load("", &environment).unwrap());
    }
}
