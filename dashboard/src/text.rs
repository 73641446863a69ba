//! Numbers and times, as people read them. These are methods so that templates can call them.

use std::time::Duration;

use jetmill_protocol::Timestamp;

pub trait Number: ToString {
    /// `1,234,567`
    fn grouped(&self) -> String {
        let text = self.to_string();
        let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
        let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        format!("{sign}{}", groups.join(","))
    }

    /// `1 slot`, `2 slots`
    fn of(&self, noun: &str) -> String {
        let number = self.grouped();
        format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
    }
}

impl Number for u32 {}
impl Number for u64 {}
impl Number for i64 {}
impl Number for usize {}

pub trait PerSecond {
    /// `1,234 records/s`, `0.25 records/s`
    fn records_per_second(&self) -> String;
}

impl PerSecond for f64 {
    fn records_per_second(&self) -> String {
        let number = if *self < 10.0 { format!("{self:.2}") } else { (*self as u64).grouped() };
        format!("{number} records/s")
    }
}

pub trait Length {
    fn brief(&self) -> String;
}

impl Length for Duration {
    fn brief(&self) -> String {
        let pair = |large, unit, small, small_unit| match small {
            0 => format!("{large} {unit}"),
            _ => format!("{large} {unit} {small} {small_unit}"),
        };
        match self.as_secs() {
            0 if (1..1000).contains(&self.as_micros()) => format!("{} µs", self.as_micros()),
            0 => format!("{} ms", self.as_millis()),
            s @ ..10 if self.subsec_millis() >= 100 => format!("{s}.{} s", self.subsec_millis() / 100),
            s @ ..60 => format!("{s} s"),
            s @ ..3600 => pair(s / 60, "min", s % 60, "s"),
            s @ ..86_400 => pair(s / 3600, "h", s / 60 % 60, "min"),
            s => pair(s / 86_400, "d", s / 3600 % 24, "h"),
        }
    }
}

pub trait Moment {
    /// `2025-01-31 08:00:00 UTC`
    fn utc(&self) -> String;
    fn ago(&self) -> String;
    /// The time from this moment to `end`, or to now.
    fn until(&self, end: &Option<Timestamp>) -> String;
}

impl Moment for Timestamp {
    fn utc(&self) -> String {
        humantime::format_rfc3339_seconds((*self).into()).to_string().replace('T', " ").replace('Z', " UTC")
    }

    fn ago(&self) -> String {
        match Self::now().since(*self).as_secs() {
            ..2 => "just now".to_owned(),
            s @ ..60 => format!("{s} s ago"),
            s @ ..3600 => format!("{} min ago", s / 60),
            s @ ..86_400 => format!("{} h ago", s / 3600),
            s => format!("{} ago", (s / 86_400).of("day")),
        }
    }

    fn until(&self, end: &Option<Timestamp>) -> String {
        end.unwrap_or_else(Self::now).since(*self).brief()
    }
}

pub trait Fraction {
    /// Rounds down, so that 100% means done.
    fn percent(&self) -> String;
}

impl Fraction for f32 {
    fn percent(&self) -> String {
        format!("{}%", (self.clamp(0.0, 1.0) * 100.0) as u32)
    }
}

/// Messages put names and commands in backticks. Every second piece is one of those.
pub fn split_quotes(message: &str) -> Vec<&str> {
    let pieces: Vec<_> = message.split('`').collect();
    if pieces.len().is_multiple_of(2) { vec![message] } else { pieces }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_grouped() {
        for (number, text) in [(0, "0"), (999, "999"), (-123, "-123"), (-1_234_567_i64, "-1,234,567")] {
            assert_eq!(number.grouped(), text);
        }
        assert_eq!([1_u32.of("slot"), 1001_u32.of("slot")], ["1 slot", "1,001 slots"]);
    }

    #[test]
    fn only_paired_backticks_quote() {
        assert_eq!(split_quotes("run `ls` now"), ["run ", "ls", " now"]);
        assert_eq!(split_quotes("a stray ` stays"), ["a stray ` stays"]);
    }

    #[test]
    fn durations_keep_two_units_at_most() {
        for (millis, text) in [
            (999, "999 ms"),
            (2_050, "2 s"),
            (9_999, "9.9 s"),
            (59_999, "59 s"),
            (120_000, "2 min"),
            (3_725_000, "1 h 2 min"),
            (90_000_000, "1 d 1 h"),
        ] {
            assert_eq!(Duration::from_millis(millis).brief(), text);
        }
    }
}
