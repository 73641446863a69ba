//! Who may look: anyone on this machine, or whoever has the token.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use jetmill_config::settings::Secret;

use crate::problem::Problem;

#[derive(Clone, Copy)]
pub enum Access {
    Loopback,
    /// Holds the token's hash, which compares in constant time.
    Token(blake3::Hash),
    /// Beyond loopback, with no token set.
    Locked,
}

impl Access {
    pub fn new(address: SocketAddr, token: Option<Secret>) -> Self {
        // A token made with `echo` ends in a newline, which no header can carry.
        match token.as_ref().map(|token| token.expose().trim()) {
            Some(token) if !token.is_empty() => Self::Token(blake3::hash(token.as_bytes())),
            _ if address.ip().to_canonical().is_loopback() => Self::Loopback,
            _ => Self::Locked,
        }
    }
}

/// A web page elsewhere can point its own name at 127.0.0.1, but the browser still sends that name.
pub async fn check_host(State(access): State<Access>, request: Request, next: Next) -> Response {
    if matches!(access, Access::Loopback) && !text(&request, header::HOST).is_some_and(names_loopback) {
        let advice = "Without a token, the dashboard answers only to localhost and loopback addresses. \
            To reach it by another name, set JETMILL_HTTP_TOKEN.";
        return Problem::new(StatusCode::FORBIDDEN, advice).into_response();
    }
    next.run(request).await
}

pub async fn check_token(State(access): State<Access>, request: Request, next: Next) -> Response {
    match access {
        Access::Locked => {
            let advice = "The dashboard listens beyond loopback, so it stays locked until it has a token. \
                Set JETMILL_HTTP_TOKEN to a long random secret, and restart jetmill.";
            Problem::new(StatusCode::FORBIDDEN, advice).into_response()
        }
        Access::Token(token) if text(&request, header::AUTHORIZATION).and_then(offered) != Some(token) => {
            let advice = "The dashboard needs its token, the value of JETMILL_HTTP_TOKEN. In a browser, \
                give it as the password, with any user name. A program sends it as a bearer token.";
            let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="jetmill", charset="UTF-8""#)];
            (challenge, Problem::new(StatusCode::UNAUTHORIZED, advice)).into_response()
        }
        Access::Token(_) | Access::Loopback => next.run(request).await,
    }
}

fn text(request: &Request, name: HeaderName) -> Option<&str> {
    str::from_utf8(request.headers().get(name)?.as_bytes()).ok()
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    })
}

/// Browsers use Basic, which they keep to one origin. A cookie would go to every port of the host.
fn offered(authorization: &str) -> Option<blake3::Hash> {
    let (scheme, credentials) = authorization.split_once(' ')?;
    let token = match scheme.to_ascii_lowercase().as_str() {
        "bearer" => credentials.to_owned(),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(credentials.trim()).ok()?).ok()?;
            pair.split_once(':')?.1.to_owned()
        }
        _ => return None,
    };
    Some(blake3::hash(token.trim().as_bytes()))
}
