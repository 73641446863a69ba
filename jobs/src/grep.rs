//! `grep`: the lines that match a regular expression, in input order.

use jetmill_mapreduce::{Bytes, Context, Job, Params, Result, map_fn};
use regex::bytes::Regex;

pub(crate) fn job(params: &Params) -> Result<Job> {
    let pattern: Regex = params.require("pattern")?;
    let keep_matches = move |line: &[u8], cx: &mut Context<Bytes, ()>| {
        if pattern.is_match(line) { cx.emit(line, ()) } else { Ok(()) }
    };
    Ok(Job::map(map_fn(keep_matches)).map_only().build())
}

#[cfg(test)]
mod tests {
    use jetmill_mapreduce::testing::Driver;

    #[test]
    fn matching_lines_keep_their_order() {
        let parts = Driver::new()
            .param("pattern", "^[cz]")
            .run(super::job, [("a", "zebra\nant\n"), ("b", "cat\r\nbee")]);
        assert_eq!(parts.unwrap(), ["zebra\ncat\n".into()]);
    }

    #[test]
    fn a_missing_or_bad_pattern_is_named() {
        let error = |driver: &mut Driver| driver.run(super::job, [("a", "text")]).unwrap_err().to_string();
        assert!(error(&mut Driver::new()).contains("--param pattern="));
        assert!(error(&mut Driver::new().param("pattern", "(")).contains("unclosed group"));
    }
}
