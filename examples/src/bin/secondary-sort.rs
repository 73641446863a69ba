//! A secondary sort: the hottest days of each station, from lines of `STATION DATE DEGREES`.
//!
//! ```text
//! jetmill run target/release/secondary-sort --input readings --output hottest --param top=3
//! ```

use std::cmp::Reverse;
use std::process::ExitCode;

use jetmill_mapreduce::{Context, Error, Job, Params, Reducer, Result, Values, map_fn, serve};

/// A station, then its temperatures from the highest down.
type Reading = (String, Reverse<f64>);

fn parse(line: &str, cx: &mut Context<Reading, String>) -> Result<()> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [] => Ok(()),
        [station, date, degrees] => cx.emit((station, Reverse(degrees.parse::<f64>()?)), date),
        _ => Err(Error::permanent("a line must be STATION DATE DEGREES")),
    }
}

struct Hottest {
    top: usize,
}

impl Reducer for Hottest {
    type Key = Reading;
    type Value = String;
    type OutKey = String;
    type OutValue = (String, f64);

    fn reduce(
        &mut self,
        _: &Reading,
        days: &mut Values<Reading, String>,
        cx: &mut Context<String, (String, f64)>,
    ) -> Result<()> {
        for _ in 0..self.top {
            let Some(((station, Reverse(degrees)), date)) = days.next_with_key()? else { break };
            cx.emit(station, (date.clone(), *degrees))?;
        }
        Ok(())
    }
}

fn job(params: &Params) -> Result<Job> {
    let top = params.parse("top")?.unwrap_or(1);
    Ok(Job::map(map_fn(parse)).group_by_first().reduce(Hottest { top }).build())
}

fn main() -> ExitCode {
    serve(job)
}

#[cfg(test)]
mod tests {
    use jetmill_mapreduce::testing::Driver;

    #[test]
    fn each_station_keeps_its_hottest_days() {
        let readings = "oslo 01-01 -3.5\nlima 01-01 24\noslo 07-01 21.5\noslo 04-01 9\noslo 02-01 -12\n";
        let parts = Driver::new().param("top", "3").split_size(20).run(super::job, [("2025", readings)]);
        let expected = "lima\t01-01\t24.0\noslo\t07-01\t21.5\noslo\t04-01\t9.0\noslo\t01-01\t-3.5\n";
        assert_eq!(parts.unwrap(), [expected.into()]);
    }

    #[test]
    fn a_malformed_line_is_located() {
        let error = Driver::new().run(super::job, [("2025", "oslo 01-01 3\noslo\n")]).unwrap_err();
        assert!(
            error.to_string().ends_with("2025, at byte 13: a line must be STATION DATE DEGREES"),
            "{error}"
        );
    }
}
