//! How a process reaches each bucket: the `[buckets."URL"]` tables of `jetmill.toml`, and its own variables.
//!
//! Each key of a table stands for a variable, which it sets for that bucket alone. So a storage service has one
//! way to be set up, and a task process that was compiled earlier can be sent keys that it does not know.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fmt};

use serde::{Deserialize, Serialize};

use crate::SettingsError;
use crate::settings::{Secret, Settings};

/// Holds the key that encrypts the credentials in URLs.
pub const URL_KEY: &str = "JETMILL_URL_KEY";

/// The variables that storage services read begin with one of these.
const PREFIXES: [&str; 9] =
    ["AWS_", "GOOGLE_", "AZURE_", "HF_", "JETMILL_S3_", "JETMILL_GCS_", "JETMILL_AZURE_", URL_KEY, "XDG_"];
/// These lead to files of credentials, and to the programs that print credentials.
const PLACES: [&str; 2] = ["HOME", "PATH"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BucketSettings {
    endpoint: Option<String>,
    region: Option<String>,
    account: Option<String>,
    anonymous: Option<bool>,
    instance_credentials: Option<bool>,
    profile: Option<String>,
    access_key_id: Option<Secret>,
    secret_access_key: Option<Secret>,
    session_token: Option<Secret>,
    pub(crate) credentials_file: Option<PathBuf>,
    account_key: Option<Secret>,
    sas_token: Option<Secret>,
    token: Option<Secret>,
    committer: Option<String>,
    bulk_delete: Option<bool>,
    equal_parts: Option<bool>,
}

/// For each scheme, the keys that its tables may have, and the variable that each one sets.
fn variables_by_key(scheme: &str) -> Option<&'static [(&'static str, &'static str)]> {
    Some(match scheme {
        "s3" => &[
            ("endpoint", "AWS_ENDPOINT_URL_S3"),
            ("region", "AWS_REGION"),
            ("anonymous", "AWS_SKIP_SIGNATURE"),
            ("instance-credentials", "JETMILL_S3_INSTANCE_CREDENTIALS"),
            ("profile", "AWS_PROFILE"),
            ("access-key-id", "AWS_ACCESS_KEY_ID"),
            ("secret-access-key", "AWS_SECRET_ACCESS_KEY"),
            ("session-token", "AWS_SESSION_TOKEN"),
            ("committer", "JETMILL_S3_COMMITTER"),
            ("bulk-delete", "AWS_DISABLE_BULK_DELETE"),
            ("equal-parts", "JETMILL_S3_EQUAL_PARTS"),
        ],
        "gs" => &[
            ("endpoint", "GOOGLE_BASE_URL"),
            ("anonymous", "GOOGLE_SKIP_SIGNATURE"),
            ("instance-credentials", "JETMILL_GCS_INSTANCE_CREDENTIALS"),
            ("credentials-file", "GOOGLE_APPLICATION_CREDENTIALS"),
            ("token", "GOOGLE_BEARER_TOKEN"),
        ],
        "az" => &[
            ("endpoint", "AZURE_STORAGE_ENDPOINT"),
            ("account", "AZURE_STORAGE_ACCOUNT_NAME"),
            ("anonymous", "AZURE_SKIP_SIGNATURE"),
            ("instance-credentials", "JETMILL_AZURE_INSTANCE_CREDENTIALS"),
            ("account-key", "AZURE_STORAGE_ACCOUNT_KEY"),
            ("sas-token", "AZURE_STORAGE_SAS_TOKEN"),
            ("token", "AZURE_STORAGE_TOKEN"),
        ],
        "http" | "https" => &[("token", "JETMILL_WEB_TOKEN")],
        _ => return None,
    })
}

impl BucketSettings {
    /// The keys that were given, each with the value of its variable.
    fn values(&self) -> impl Iterator<Item = (&'static str, String)> {
        let secret = |secret: &Option<Secret>| secret.as_ref().map(|secret| secret.expose().to_owned());
        let switch = |switch: Option<bool>| switch.map(|is_on| is_on.to_string());
        let values = [
            ("endpoint", self.endpoint.clone()),
            ("region", self.region.clone()),
            ("account", self.account.clone()),
            ("anonymous", switch(self.anonymous)),
            ("instance-credentials", switch(self.instance_credentials)),
            ("profile", self.profile.clone()),
            ("access-key-id", secret(&self.access_key_id)),
            ("secret-access-key", secret(&self.secret_access_key)),
            ("session-token", secret(&self.session_token)),
            ("credentials-file", self.credentials_file.as_ref().map(|path| path.display().to_string())),
            ("account-key", secret(&self.account_key)),
            ("sas-token", secret(&self.sas_token)),
            ("token", secret(&self.token)),
            ("committer", self.committer.clone()),
            ("bulk-delete", switch(self.bulk_delete.map(|has_it| !has_it))),
            ("equal-parts", switch(self.equal_parts)),
        ];
        values.into_iter().filter_map(|(key, value)| Some((key, value.filter(|value| !value.is_empty())?)))
    }

    fn to_variables(&self, url: &str) -> Result<BTreeMap<String, String>, String> {
        let is_name = |name: &str| !name.is_empty() && !name.contains(['/', '@', '?']);
        let scheme = url.split_once("://").filter(|(_, name)| is_name(name)).map(|(scheme, _)| scheme);
        // The name is not quoted, since a wrong one may hold a password.
        let known = scheme.and_then(variables_by_key).ok_or(
            "name each table of `buckets` by a URL with no path, as in [buckets.\"s3://name\"]: \
             s3://, gs://, az://, http:// or https://",
        )?;
        let to_variable = |(key, value)| match known.iter().find(|(known, _)| *known == key) {
            Some(&(_, variable)) => Ok((variable.to_owned(), value)),
            None => {
                let keys: Vec<_> = known.iter().map(|&(key, _)| key).collect();
                Err(format!("`{key}` is no setting of {url}, which takes {}", keys.join(", ")))
            }
        };
        self.values().map(to_variable).collect()
    }
}

/// All that a process needs to reach storage. A worker sends its own to each task process, whose environment
/// belongs to the job.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StorageAccess {
    pub variables: BTreeMap<String, String>,
    /// By `SCHEME://BUCKET`, the variables that hold for that bucket alone.
    pub buckets: BTreeMap<String, BTreeMap<String, String>>,
}

impl StorageAccess {
    /// Secrets made with `echo` end in a newline, and compose files pass an unset variable as an empty one.
    pub fn from_environment() -> Self {
        let variables = env::vars_os().filter_map(|(name, value)| {
            let (name, value) = (name.to_str()?, value.to_str()?.trim_end_matches(['\r', '\n']));
            let is_read = PLACES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix));
            (is_read && !value.is_empty()).then(|| (name.to_owned(), value.to_owned()))
        });
        Self { variables: variables.collect(), buckets: BTreeMap::new() }
    }

    /// Where both have a variable or a bucket, that of `other` counts.
    pub fn extend(&mut self, other: Self) {
        self.variables.extend(other.variables);
        self.buckets.extend(other.buckets);
    }

    /// Whether a program of the first release, which knows only disks and one S3 account, can reach `url`.
    pub fn suits_first_release(&self, url: &str) -> bool {
        match url.split_once("://").filter(|_| !url.starts_with('/')) {
            None | Some(("file", _)) => true,
            Some(("s3" | "s3a", rest)) => {
                !self.buckets.contains_key(&format!("s3://{}", rest.split('/').next().unwrap_or_default()))
            }
            Some(_) => false,
        }
    }
}

impl fmt::Debug for StorageAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl Settings {
    pub fn storage_access(&self) -> Result<StorageAccess, SettingsError> {
        let mut access = StorageAccess::from_environment();
        access.variables.extend(self.url_key.as_ref().map(|key| (URL_KEY.into(), key.expose().into())));
        for (url, bucket) in &self.buckets {
            let url = url.trim_end_matches('/');
            access.buckets.insert(url.to_owned(), bucket.to_variables(url).map_err(SettingsError)?);
        }
        Ok(access)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(file: &str) -> Result<StorageAccess, SettingsError> {
        toml::from_str::<Settings>(file).unwrap().storage_access()
    }

    #[test]
    fn a_table_sets_variables_for_its_bucket_alone() {
        let access = access("[buckets.'s3://a/']\nanonymous = true\nbulk-delete = false").unwrap();
        let expected = ["AWS_SKIP_SIGNATURE", "AWS_DISABLE_BULK_DELETE"].map(|it| (it.into(), "true".into()));
        assert_eq!(access.buckets, [("s3://a".into(), expected.into())].into());
        let suits = ["/in", "s3://ab/in", "s3://a/in", "gs://b/in"].map(|it| access.suits_first_release(it));
        assert_eq!(suits, [true, true, false, false]);
    }

    #[test]
    fn a_table_that_would_be_ignored_is_refused() {
        assert!(access("[buckets.'gs://a']\nprofile = 'p'").unwrap_err().0.contains("no setting of gs://a"));
        for name in ["a", "s3://a/path", "ftp://a", "https://me:hunter2@a"] {
            let problem = access(&format!("[buckets.'{name}']")).unwrap_err().0;
            assert!(problem.contains("a URL with no path") && !problem.contains("hunter2"), "{problem}");
        }
    }
}
