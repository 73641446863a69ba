//! The dashboard: its pages in a real browser, and its API, metrics and access rules over plain HTTP.

mod api;
mod browser;
pub mod http;
mod operators;
mod pages;
