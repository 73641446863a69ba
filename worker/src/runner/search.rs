//! Narrowing a task's failure down to one record, by bisection. For a reduce, read "key" for "record".
//!
//! A record is blamed only on this evidence: given everything up to it the task fails, and with that one
//! record left out it passes. That holds for code with state too, such as a mapper that reads a header.

use std::collections::BTreeSet;
use std::ops::Range;

use jetmill_protocol::task::{Seen, Selection, Suspect};
use jetmill_protocol::{Failure, FailureKind};

use super::Run;

/// With no idea where the input ends, the search first tries this many records, and then ever more.
const FIRST_STRIDE: u64 = 256;
const STRIDE_GROWTH: u64 = 4;
/// Stands for the end of an input whose length is not known.
const UNKNOWN: u64 = u64::MAX;

/// A task that can be run on a part of its input.
pub trait DryRun {
    fn dry_run(&mut self, selection: Selection) -> impl Future<Output = Run> + Send;
}

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a search makes one, after running a task many times")]
pub enum SearchResult {
    Culprit {
        number: u64,
        suspect: Suspect,
        failure: Failure,
    },
    /// The task fails, but there is no record that it would pass without.
    NoRecord,
    /// The same records gave a failure one time, and none another.
    Erratic,
}

/// Finds the first record that fails the task, after those already `set_aside`. `seen` is what the failed run
/// told of its input, unless it crashed. An error is a failure that is no fault of the task.
pub async fn find_culprit(
    task: &mut impl DryRun,
    set_aside: &BTreeSet<u64>,
    seen: Option<&Seen>,
) -> Result<SearchResult, Failure> {
    let mut search = Search { task, set_aside };
    // Each failure may take as long as the task timeout, so code that fails on anything is not bisected.
    if set_aside.is_empty()
        && search.fails(0..0).await?
        && search.fails(0..1).await?
        && search.fails(1..2).await?
    {
        return Ok(SearchResult::NoRecord);
    }
    let suspects = set_aside.last().map_or(0, |last| last + 1)..seen.map_or(UNKNOWN, |seen| seen.reached);

    // Most code has no state, and then each trial need take only the records that are still suspect.
    let likely = seen.and_then(|seen| seen.likely).filter(|likely| suspects.contains(likely));
    let guess = match likely {
        Some(likely) if search.fails(likely..likely + 1).await? => Some(likely),
        _ => search.bisect(suspects.clone(), |half| half).await?,
    };
    if let Some(guess) = guess
        && let culprit @ SearchResult::Culprit { .. } = search.confirm(guess).await?
    {
        return Ok(culprit);
    }

    if !search.fails(0..suspects.end).await? {
        return Ok(SearchResult::Erratic);
    }
    match search.bisect(suspects, |half| 0..half.end).await? {
        Some(number) => search.confirm(number).await,
        None => Ok(SearchResult::Erratic),
    }
}

struct Search<'a, S> {
    task: &'a mut S,
    set_aside: &'a BTreeSet<u64>,
}

impl<S: DryRun> Search<'_, S> {
    /// `given` says which records a trial gets when it is to test the first half of the suspects.
    async fn bisect(
        &mut self,
        mut suspects: Range<u64>,
        given: fn(Range<u64>) -> Range<u64>,
    ) -> Result<Option<u64>, Failure> {
        // Growing steps beat halving if the end of the input is unknown, or bad records have come close together.
        let mut stride = match self.set_aside.len() as u64 {
            0 if suspects.end == UNKNOWN => FIRST_STRIDE,
            0 => UNKNOWN,
            found => 2 * suspects.start / found,
        };
        while suspects.start + 1 < suspects.end {
            let middle = suspects.start + stride.min((suspects.end - suspects.start) / 2);
            stride = stride.saturating_mul(STRIDE_GROWTH);
            let run = self.run(given(suspects.start..middle), None).await?;
            let reached = run.seen.map_or(middle, |seen| seen.reached.min(middle));
            match run.result {
                Err(_) => suspects.end = reached,
                Ok(_) if reached < middle => return Ok(None),
                Ok(_) => suspects.start = middle,
            }
        }
        Ok(Some(suspects.start))
    }

    async fn confirm(&mut self, number: u64) -> Result<SearchResult, Failure> {
        let mut without = self.run(0..number + 1, Some(number)).await?;
        // Some code cannot do with no records at all.
        if without.result.is_err() && number == self.set_aside.len() as u64 {
            without = self.run(0..number + 2, Some(number)).await?;
        }
        let (Ok(_), Some(seen)) = (without.result, without.seen) else { return Ok(SearchResult::NoRecord) };
        Ok(match (self.run(0..number + 1, None).await?.result, seen.suspect) {
            (Err(failure), Some(suspect)) if seen.reached > number => {
                SearchResult::Culprit { number, suspect, failure }
            }
            _ => SearchResult::Erratic,
        })
    }

    async fn fails(&mut self, range: Range<u64>) -> Result<bool, Failure> {
        Ok(self.run(range, None).await?.result.is_err())
    }

    async fn run(&mut self, range: Range<u64>, without: Option<u64>) -> Result<Run, Failure> {
        let set_aside = self.set_aside.iter().copied().chain(without).collect();
        match self.task.dry_run(Selection { range, set_aside }).await {
            Run { result: Err(failure), .. } if !is_the_tasks_own(&failure) => Err(failure),
            run => Ok(run),
        }
    }
}

pub(super) fn is_the_tasks_own(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::Task | FailureKind::Fatal)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use jetmill_protocol::{Product, Success};

    use super::*;

    const RECORDS: u64 = 5_000;

    /// `fails_at` is given the selected records, and says at which of them the code fails, if it does.
    struct Model<F> {
        fails_at: F,
        /// How many records are read beyond that one, or `None` if the process dies.
        read_ahead: Option<u64>,
        mapped: u64,
    }

    impl<F: FnMut(&[u64]) -> Option<u64> + Send> DryRun for Model<F> {
        async fn dry_run(&mut self, Selection { range, set_aside }: Selection) -> Run {
            let end = range.end.min(RECORDS);
            let given: Vec<_> = (range.start..end).filter(|number| !set_aside.contains(number)).collect();
            self.mapped += given.len() as u64;
            let suspect = set_aside.range(..end).last().map(|&number| suspect(number));
            let seen =
                |reached: u64| Seen { reached, suspect, likely: reached.checked_sub(1), ..Seen::default() };
            let Some(at) = (self.fails_at)(&given) else {
                let (product, (counters, profile)) = (Product::Files(Vec::new()), Default::default());
                let success = Success { product, counters, profile, reused: false, peak_shows_need: true };
                return Run { result: Ok(success.into()), seen: Some(seen(end)) };
            };
            let seen = self.read_ahead.map(|ahead| seen((at + 1 + ahead).min(end)));
            Run { result: Err(Failure::new(FailureKind::Task, "no")), seen }
        }
    }

    fn suspect(number: u64) -> Suspect {
        Suspect::Key { key: number.to_string(), records: 1, first_records: Vec::new() }
    }

    /// Sets records aside until the model passes, or none is to blame. Also counts the records mapped.
    fn find_all(
        read_ahead: Option<u64>,
        fails_at: impl FnMut(&[u64]) -> Option<u64> + Send,
    ) -> (Result<Vec<u64>, SearchResult>, u64) {
        let (mut model, mut all) = (Model { fails_at, read_ahead, mapped: 0 }, Selection::all());
        loop {
            let run = model.dry_run(all.clone()).now_or_never().unwrap();
            if run.result.is_ok() {
                return (Ok(all.set_aside.into_iter().collect()), model.mapped);
            }
            match find_culprit(&mut model, &all.set_aside, run.seen.as_ref()).now_or_never().unwrap().unwrap()
            {
                SearchResult::Culprit { number, suspect: shown, .. } => {
                    assert_eq!(shown, suspect(number));
                    all.set_aside.insert(number);
                }
                result => return (Err(result), model.mapped),
            }
        }
    }

    const WAYS_TO_FAIL: [Option<u64>; 3] = [Some(0), Some(700), None];

    #[test]
    fn exactly_the_bad_records_are_found_in_a_few_passes_each() {
        let last = RECORDS - 1;
        for bad in [&[0][..], &[last], &[0, 1, 2], &[255, 256, 1024, last - 1, last], &[3_000, 3_700]] {
            for read_ahead in WAYS_TO_FAIL {
                let (found, mapped) =
                    find_all(read_ahead, |given| given.iter().copied().find(|at| bad.contains(at)));
                assert_eq!(found.as_deref(), Ok(bad));
                assert!(mapped <= RECORDS * (1 + 7 * bad.len() as u64), "{mapped} for {bad:?}");
            }
        }
    }

    #[test]
    fn a_record_that_needs_the_header_is_not_blamed() {
        for read_ahead in WAYS_TO_FAIL {
            let fails_at = |given: &[u64]| match given.first() {
                Some(0) | None => given.iter().copied().find(|&at| at == 4_321),
                first => first.copied(),
            };
            assert_eq!(find_all(read_ahead, fails_at).0, Ok(vec![4_321]));
        }
    }

    #[test]
    fn of_two_records_that_clash_the_later_is_blamed() {
        for read_ahead in WAYS_TO_FAIL {
            let fails_at = |given: &[u64]| (given.contains(&7) && given.contains(&2_000)).then_some(2_000);
            assert_eq!(find_all(read_ahead, fails_at).0, Ok(vec![2_000]));
        }
    }

    #[test]
    fn code_that_cannot_do_with_no_records_still_has_its_culprit() {
        for read_ahead in WAYS_TO_FAIL {
            let fails_at = |given: &[u64]| matches!(given.first(), None | Some(0)).then_some(0);
            assert_eq!(find_all(read_ahead, fails_at).0, Ok(vec![0]));
        }
    }

    #[test]
    fn no_record_is_blamed_for_a_failure_that_is_constant_or_passing() {
        for read_ahead in WAYS_TO_FAIL {
            assert_eq!(find_all(read_ahead, |_| Some(RECORDS)).0, Err(SearchResult::NoRecord));
            let mut once = Some(1_234);
            assert_eq!(find_all(read_ahead, |_| once.take()).0, Err(SearchResult::Erratic));
        }
    }
}
