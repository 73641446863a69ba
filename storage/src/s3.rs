//! S3 clients, made from this process's own `AWS_*` variables, and their retries.

use std::collections::BTreeMap;
use std::env;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::HttpError;
use object_store::path::Path;
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};
use reqwest::Url;

use crate::error::causes;
use crate::{Location, Result, StorageError};

/// How long one request is retried: enough to sit out a restart of the service.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
/// For the checks at start-up, when somebody is waiting to hear of a mistyped endpoint.
pub(crate) const BRIEF: Duration = Duration::from_secs(3);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3);

const INSTANCE_CREDENTIALS: &str = "JETMILL_S3_INSTANCE_CREDENTIALS";

/// One key in one bucket.
#[derive(Clone)]
pub(crate) struct S3Object {
    pub client: Arc<AmazonS3>,
    pub path: Path,
    pub location: Location,
    patience: Duration,
}

impl S3Object {
    pub fn new(bucket: &str, key: &str) -> Result<Self> {
        Self::with_patience(bucket, key, PATIENCE)
    }

    pub fn with_patience(bucket: &str, key: &str, patience: Duration) -> Result<Self> {
        static CLIENTS: Mutex<BTreeMap<(String, Duration), Arc<AmazonS3>>> = Mutex::new(BTreeMap::new());
        let location = Location::S3 { bucket: bucket.to_owned(), key: key.to_owned() };
        let refuse = |problem: String| StorageError::Refused(format!("cannot use {location}: {problem}"));
        // `Path::from` would percent-encode the name, and then miss the object.
        let path = Path::parse(key).map_err(|error| refuse(error.to_string()))?;
        let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
        let name = (bucket.to_owned(), patience);
        let client = match clients.get(&name) {
            Some(client) => client.clone(),
            None => clients.entry(name).or_insert(connect(bucket, patience).map_err(refuse)?.into()).clone(),
        };
        Ok(Self { client, path, location, patience })
    }

    /// Makes a request that is safe to repeat. object_store retries error statuses, but gives up when a
    /// conditional write times out or a body is cut short; those are repeated here.
    pub async fn request<T, F>(&self, request: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let deadline = Instant::now() + self.patience;
        let mut backoff = FIRST_BACKOFF;
        loop {
            match request().await {
                Err(error)
                    if Instant::now() < deadline && causes(&error).any(|cause| cause.is::<HttpError>()) =>
                {
                    tracing::debug!(location = %self.location, %error, "repeating an S3 request");
                    tokio::time::sleep(backoff).await;
                    backoff = LONGEST_BACKOFF.min(backoff * 2);
                }
                result => return result.map_err(|error| StorageError::object_store(&self.location, error)),
            }
        }
    }
}

fn connect(bucket: &str, patience: Duration) -> std::result::Result<AmazonS3, String> {
    if !credentials_are_chosen() {
        return Err(format!(
            "there are no S3 credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
             {INSTANCE_CREDENTIALS}=true to use the machine's role, or AWS_SKIP_SIGNATURE=true for a public bucket"
        ));
    }
    install_tls_provider();
    let backoff = BackoffConfig { init_backoff: FIRST_BACKOFF, max_backoff: LONGEST_BACKOFF, base: 2.0 };
    let mut builder = configured()?.with_bucket_name(bucket).with_retry(RetryConfig {
        backoff,
        max_retries: usize::MAX,
        retry_timeout: patience,
    });
    if let Some(endpoint) = endpoint() {
        let url = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("AWS_ENDPOINT_URL must be a URL that begins with http:// or https://")?;
        // Whoever writes an http:// endpoint has already chosen it.
        let is_plain = url.scheme() == "http";
        builder = builder.with_endpoint(url.as_str()).with_allow_http(is_plain);
        // With static keys it then needs no certificates, which are slow to load and which small images lack.
        if is_plain && variable("AWS_ACCESS_KEY_ID").is_some() {
            builder =
                builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::NoSystemCertificates), "true");
        }
    }
    builder.build().map_err(|error| error.to_string())
}

/// Secrets made with `echo` end in a newline, and compose files pass an unset variable as an empty one.
fn variable(name: &str) -> Option<String> {
    Some(env::var(name).ok()?.trim_end_matches(['\r', '\n']).to_owned()).filter(|value| !value.is_empty())
}

/// This process's static credentials.
pub fn s3_secrets() -> impl Iterator<Item = String> {
    ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].into_iter().filter_map(variable)
}

fn configured() -> std::result::Result<AmazonS3Builder, String> {
    use AmazonS3ConfigKey::{AccessKeyId, DefaultRegion, Region, Token};
    let mut builder = AmazonS3Builder::new();
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("AWS_")) {
        let (Ok(key), Some(value)) = (name.to_ascii_lowercase().parse(), variable(&name)) else { continue };
        // These go into headers, and object_store panics on what a header cannot hold.
        if matches!(key, AccessKeyId | Token | Region | DefaultRegion)
            && !value.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(format!("{name} holds a space, a line break or a character that is not ASCII"));
        }
        builder = builder.with_config(key, value);
    }
    Ok(builder)
}

fn endpoint() -> Option<String> {
    ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"].into_iter().find_map(variable)
}

/// The service, for messages.
pub(crate) fn endpoint_name() -> String {
    let url = endpoint().and_then(|endpoint| Url::parse(&endpoint).ok());
    url.map_or_else(|| "Amazon S3".to_owned(), |url| url.origin().ascii_serialization())
}

/// Left to itself, object_store would ask the instance metadata address for credentials.
fn credentials_are_chosen() -> bool {
    let all_set = |names: &[&str]| names.iter().all(|name| variable(name).is_some());
    let is_true = |name: &str| variable(name).is_some_and(|value| value == "true" || value == "1");
    all_set(&["AWS_ACCESS_KEY_ID"])
        || all_set(&["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"])
        || all_set(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"])
        || all_set(&["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"])
        || is_true("AWS_SKIP_SIGNATURE")
        || is_true(INSTANCE_CREDENTIALS)
}

fn install_tls_provider() {
    #[allow(deprecated, reason = "the other provider needs cmake; ring lacks only post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider();
    // An error means that one is installed already.
    let _ = provider.install_default();
}
