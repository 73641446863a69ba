//! Web pages, the JSON API and metrics.
