//! Logs on stderr, as text or as one JSON object a line.

use std::io;

use jetmill_client::terminal;
use jetmill_config::settings::LogFormat;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

pub fn start(format: LogFormat, level: Option<LevelFilter>, is_server: bool) {
    // Someone who watches a job gets a report of it, which the embedded engine's log would only repeat.
    let is_wanted = is_server || format == LogFormat::Json;
    let level = level.unwrap_or(if is_wanted { LevelFilter::INFO } else { LevelFilter::ERROR });
    // Libraries log each failure that jetmill goes on to handle or to report in its own words.
    let libraries = if level > LevelFilter::DEBUG { LevelFilter::DEBUG } else { LevelFilter::OFF };
    let filter = Targets::new().with_default(libraries).with_target("jetmill", level);
    let registry = tracing_subscriber::registry().with(filter);
    let layer =
        tracing_subscriber::fmt::layer().with_ansi(false).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => registry.with(layer.with_writer(|| Notes)).init(),
        LogFormat::Json => {
            terminal::log_notes();
            registry
                .with(layer.json().flatten_event(true).with_span_list(false).with_writer(io::stderr))
                .init();
        }
    }
}

/// Takes each event whole, and writes it as a note: above any bars, and with users' text made harmless.
struct Notes;

impl io::Write for Notes {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        terminal::note(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
