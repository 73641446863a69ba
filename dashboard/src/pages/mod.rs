//! The pages. Each is rendered whole on the server, and `assets/live.js` fetches it again to keep it fresh.

mod attempt;
mod cluster;
mod job;
mod pager;
mod steps;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::Html;
use axum::routing::get;
use serde::Serialize;

use crate::source::Source;

pub fn routes() -> Router<Arc<Source>> {
    Router::new()
        .route("/", get(cluster::show))
        .route("/jobs/{job}", get(job::show))
        .route("/jobs/{job}/attempts/{attempt}", get(attempt::show))
}

pub fn assets() -> Router<Arc<Source>> {
    let asset =
        |media_type: &'static str, text: &'static str| get(([(header::CONTENT_TYPE, media_type)], text));
    Router::new()
        .route("/assets/style.css", asset("text/css; charset=utf-8", include_str!("../../assets/style.css")))
        .route(
            "/assets/live.js",
            asset("text/javascript; charset=utf-8", include_str!("../../assets/live.js")),
        )
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    status: StatusCode,
    message: &'a str,
}

pub fn problem(status: StatusCode, message: &str) -> Html<String> {
    render(&ProblemPage { status, message })
}

fn render(page: &impl Template) -> Html<String> {
    Html(page.render().expect("writing to a string cannot fail"))
}

/// A link to a section of the same page, under another query.
fn link(query: &impl Serialize, section: &str) -> String {
    format!("?{}#{section}", serde_urlencoded::to_string(query).expect("a query's fields are all scalar"))
}

/// One of a row of filters.
struct Tab {
    label: &'static str,
    count: Option<usize>,
    link: String,
    current: bool,
}
