//! Files on web servers. The host is the bucket, and the key is the rest of the URL as it is sent, with its query.

pub(super) mod download;
mod seal;
mod spool;
mod url;
mod version;

use std::future::ready;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use object_store::ListResult;
use object_store::client::{HttpRequest, HttpResponse};
use object_store::list::{PaginatedListOptions, PaginatedListResult, PaginatedListStore};
use reqwest::header::{CONTENT_LENGTH, IF_MATCH};
use reqwest::{Method, StatusCode};

use self::download::{Downloads, Source, content_range_total, header};
pub use self::seal::url_key;
pub use self::url::seal_url;
pub use self::version::Version;
use super::access::Variables;
use super::read_only::{self, Failure, NoUploads, Server};
use super::service::{Client, Connection, Service};

pub static HTTPS: Service = service(&["https"]);
pub static HTTP: Service = service(&["http"]);

const TOKEN: &str = "JETMILL_WEB_TOKEN";

const fn service(schemes: &'static [&'static str]) -> Service {
    Service {
        schemes,
        parse: url::parse,
        writing: None,
        credentials: &[TOKEN],
        connect,
        explain: read_only::explain,
        blames_credentials: |_| false,
    }
}

/// Whether `url` names a file on a web server, and so is no glob.
pub fn is_web_url(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

/// Put among the extensions of a HEAD, it asks only whether the server answers.
#[derive(Clone)]
pub struct Probe;

fn connect(connection: Connection) -> Result<Client, String> {
    connection.variables.check_fit_for_headers(&[TOKEN])?;
    let origin = format!("{}://{}", connection.scheme, connection.bucket);
    let downloads = Downloads::new(read_only::network()?);
    let server = WebServer { origin: origin.clone(), variables: connection.variables.clone(), downloads };
    let objects = read_only::objects(&connection, server)?;
    Ok(Client::new(objects, Arc::new(NoListing), Arc::new(NoUploads), &origin))
}

struct WebServer {
    origin: String,
    variables: Variables,
    downloads: Downloads,
}

#[async_trait]
impl Server for WebServer {
    async fn answer(&self, key: &str, request: &HttpRequest) -> Result<HttpResponse, Failure> {
        let (url, login) = url::restore(&self.origin, key, &self.variables).map_err(Failure::permanent)?;
        let authorization = login.or(self.variables.get(TOKEN).map(|token| format!("Bearer {token}")));
        let source = Source { name: key.to_owned(), url, authorization };
        if request.extensions().get::<Probe>().is_some() {
            self.downloads.send(source.request(Some("bytes=0-0"))?).await?;
            return read_only::description(0, "");
        } else if request.method() == Method::HEAD {
            let version = self.describe(&source).await?;
            return read_only::description(version.size, &version.to_string());
        }
        let version = header(request.headers(), IF_MATCH).and_then(Version::parse);
        self.downloads.get(&source, request, version).await
    }
}

impl WebServer {
    /// Asks for one byte. A signed URL allows no HEAD, and `Accept-Ranges` is often missing or wrong.
    async fn describe(&self, source: &Source) -> Result<Version, Failure> {
        let mut response = self.downloads.send(source.request(Some("bytes=0-0"))?).await?;
        let is_partial = response.status() == StatusCode::PARTIAL_CONTENT;
        if let Some(size) = content_range_total(response.headers()).filter(|_| is_partial) {
            return Ok(Version::of(source, response.headers(), size, true));
        }
        // An empty file has no first byte, and a server need not say how large the whole is.
        if response.status() != StatusCode::OK {
            response = self.downloads.send(source.request(None)?).await?;
        }
        let (head, body) = response.into_parts();
        let size = match header(&head.headers, CONTENT_LENGTH).and_then(|length| length.parse().ok()) {
            Some(size) => size,
            None => {
                body.bytes_stream().try_fold(0, |size, bytes| ready(Ok(size + bytes.len() as u64))).await?
            }
        };
        Ok(Version::of(source, &head.headers, size, false))
    }
}

/// A web server has no directories.
struct NoListing;

#[async_trait]
impl PaginatedListStore for NoListing {
    async fn list_paginated(
        &self,
        _: Option<&str>,
        _: PaginatedListOptions,
    ) -> object_store::Result<PaginatedListResult> {
        let result = ListResult { common_prefixes: vec![], objects: vec![], extensions: Default::default() };
        Ok(PaginatedListResult { result, page_token: None })
    }
}
