//! What a job's owner should know: the findings of its tasks, and the one that no single task can make.

use jetmill_config::Size;
use jetmill_protocol::{Finding, Profile};

const SHOWN_PER_KIND: usize = 3;
/// Each of these is input that the result lacks, so they are listed for as long as a list is of use.
const CORRUPT_FILES_SHOWN: usize = 100;
const MAX_SHOWN: usize = 130;

/// A partition is skewed when it is this many times the mean of the others.
const SKEW: u64 = 3;
/// Below this, skew costs no time worth a word.
const MIN_SKEWED_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

impl Findings {
    pub(super) fn add(&mut self, finding: &Finding) {
        let alike = self.0.iter().filter(|known| known.kind == finding.kind).count();
        let shown = if finding.kind == "corrupt_file" { CORRUPT_FILES_SHOWN } else { SHOWN_PER_KIND };
        if alike < shown && self.0.len() < MAX_SHOWN && !self.0.contains(finding) {
            self.0.push(finding.clone());
        }
    }

    pub(super) fn all(&self) -> Vec<Finding> {
        self.0.clone()
    }
}

/// Takes the profile of each of a step's reducers, in order.
pub(super) fn skew(step: &str, reducers: &[&Profile]) -> Option<Finding> {
    let (partition, largest) = reducers.iter().enumerate().max_by_key(|(_, profile)| profile.input_bytes)?;
    let total = reducers.iter().fold(0_u64, |sum, profile| sum.saturating_add(profile.input_bytes));
    let others = (total - largest.input_bytes).checked_div(reducers.len() as u64 - 1)?;
    if largest.input_bytes < MIN_SKEWED_BYTES.max(others.saturating_mul(SKEW)) {
        return None;
    }
    let mut message = format!(
        "Partition {partition} of `{step}` is skewed: it holds {}, and the others {} on average.",
        Size(largest.input_bytes),
        Size(others)
    );
    if !largest.hot_keys.is_empty() {
        let keys = largest.hot_keys.iter().map(|hot| format!("`{}` ({} records)", hot.key, hot.records));
        message += &format!(
            " Its hottest keys are {}. A combiner, or spreading a hot key over several, evens that out.",
            keys.collect::<Vec<_>>().join(", ")
        );
    }
    Some(Finding { kind: "skew".into(), message })
}

#[cfg(test)]
mod tests {
    use jetmill_protocol::HotKey;

    use super::*;

    fn skew_of(sizes: &[u64]) -> Option<String> {
        let hot_keys = vec![HotKey { key: "the".into(), records: 9 }];
        let profile =
            |&mib: &u64| Profile { input_bytes: mib << 20, hot_keys: hot_keys.clone(), ..<_>::default() };
        let profiles: Vec<_> = sizes.iter().map(profile).collect();
        skew("count", &profiles.iter().collect::<Vec<_>>()).map(|finding| finding.message)
    }

    #[test]
    fn only_a_partition_far_above_the_others_is_skewed() {
        let message = skew_of(&[1, 9, 3]).unwrap();
        assert!(
            message.starts_with("Partition 1 of `count` is skewed: it holds 9 MiB, and the others 2 MiB")
        );
        assert!(message.contains("`the` (9 records)"));
        for even in [&[][..], &[50], &[4, 5, 6], &[0, 0]] {
            assert_eq!(skew_of(even), None);
        }
    }
}
