//! The `--task-memory` that a step's measured attempts call for.
//!
//! A task sizes its buffers and its limits from that setting, so a peak is not simply what the task needs. A lower
//! setting is suggested only where the same input would pass every one of those limits.

use jetmill_config::format::InputKind;
use jetmill_config::{Size, StepSpec};
use jetmill_protocol::{Failure, Remedy, Success, Usage};
use jetmill_record::Budget;

/// Below this, so little is saved that it is not worth a smaller margin.
const LEAST_SUGGESTED: Size = Size::mib(64);
/// A task whose peak is this near its limit may pass it next time.
const TIGHT_PERCENT: u64 = 90;

/// What a step's attempts have shown of the memory that they need.
#[derive(Default)]
pub(super) struct MemoryEvidence {
    /// Of the attempts that have ended.
    pub usage: Option<Usage>,
    /// The most that an attempt which failed for lack of memory asked for.
    asked_for: Size,
    /// A winner was not measured, or took its result from the cache.
    is_incomplete: bool,
    /// A winner may need more than its peak shows.
    may_need_more: bool,
}

impl MemoryEvidence {
    /// An attempt that was given up for lost may report after all. Its `new` usage then includes its `old` one.
    pub fn add_usage(&mut self, old: Option<Usage>, new: Usage) {
        let cpu_micros = new.cpu_micros.saturating_sub(old.map_or(0, |old| old.cpu_micros));
        self.usage = Usage::total([self.usage, Some(Usage { cpu_micros, ..new })]);
    }

    pub fn add_winner(&mut self, success: &Success, usage: Option<Usage>) {
        self.is_incomplete |= usage.is_none() || success.reused;
        self.may_need_more |= !success.peak_shows_need;
    }

    pub fn add_failure(&mut self, failure: &Failure) {
        if let Remedy::TaskMemory { bytes } = failure.remedy {
            self.asked_for = self.asked_for.max(bytes);
        }
    }

    /// For a new run of the step. Until it `is_done`, only a need for more can be known.
    pub fn suggestion(&self, step: &StepSpec, is_done: bool) -> Option<Size> {
        let (peak, limit) = (self.usage?.peak_memory, step.limits().memory);
        let is_tight = peak.0 > limit.0 / 100 * TIGHT_PERCENT;
        // `resume` raises the limit alone. A new run at that limit would have larger buffers too.
        let buffers_would_grow = limit > step.task.memory && with_room_for(peak) > limit;
        if self.asked_for > limit || is_tight || buffers_would_grow {
            Some(self.asked_for.max(with_room_for(peak)).max(limit))
        } else if !is_done || self.is_incomplete {
            None
        } else if self.may_need_more || self.asked_for > Size(0) {
            Some(limit)
        } else {
            // For all that is known, the peak was one record, and a record may take only a share of the memory.
            let longest_record = |memory: Size| Budget::new(memory.0, false).record as u64;
            let needed = peak.0.saturating_mul(copies_of_a_record(step)).min(longest_record(limit));
            let is_enough = |&size: &Size| size >= with_room_for(peak) && longest_record(size) >= needed;
            Some(round_sizes().take_while(|&size| size < limit).find(is_enough).unwrap_or(limit))
        }
    }
}

/// The least round size that holds `peak` beside full buffers.
fn with_room_for(peak: Size) -> Size {
    let has_room =
        |size: &Size| size.0 - Budget::new(size.0, false).sort as u64 >= peak.0.saturating_add(peak.0 / 8);
    round_sizes().find(has_room).unwrap_or(peak)
}

/// 64 MiB, 96 MiB, 128 MiB, 192 MiB and so on.
fn round_sizes() -> impl Iterator<Item = Size> {
    let powers = std::iter::successors(Some(LEAST_SUGGESTED.0), |bytes| bytes.checked_mul(2));
    powers.flat_map(|bytes| [Size(bytes), Size(bytes + bytes / 2)])
}

/// Some formats hold several copies of a record, and divide the limit on its length by that number.
fn copies_of_a_record(step: &StepSpec) -> u64 {
    let copies = step.inputs.iter().map(|input| match input.format.kind {
        InputKind::Csv(_) => 3,
        InputKind::Warc | InputKind::Tar => 2,
        InputKind::Text
        | InputKind::Delimited { .. }
        | InputKind::NLine { .. }
        | InputKind::Jsonl
        | InputKind::Parquet { .. }
        | InputKind::File => 1,
    });
    copies.max().unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use jetmill_config::{InputSpec, OutputSpec, Program, Resources};

    use super::*;

    fn step(mib: u64) -> StepSpec {
        let program = Program::BuiltIn { name: "sort".into() };
        let step = StepSpec::new("sort", program, vec![InputSpec::new("/in")], OutputSpec::new("/out"));
        StepSpec { task: Resources::new(Size::mib(mib), 1), ..step }
    }

    fn peaked_at(mib: u64) -> MemoryEvidence {
        let usage = Some(Usage { peak_memory: Size::mib(mib), cpu_micros: 1 });
        MemoryEvidence { usage, ..MemoryEvidence::default() }
    }

    #[test]
    fn a_suggestion_leaves_room_for_buffers_and_long_records() {
        for (limit, peak, suggested) in [
            (512, 3, 64),
            (512, 30, 192),
            (512, 260, 512),
            (512, 500, 1536),
            (32, 3, 32),
            (8192, 300, 1536),
            (65_536, 9_000, 12_288),
        ] {
            let found = peaked_at(peak).suggestion(&step(limit), true);
            assert_eq!(found, Some(Size::mib(suggested)), "a peak of {peak} MiB in {limit}");
        }
    }

    #[test]
    fn partial_evidence_never_lowers_the_setting() {
        assert_eq!(MemoryEvidence::default().suggestion(&step(512), true), None);
        assert_eq!(peaked_at(3).suggestion(&step(512), false), None);
        assert_eq!(MemoryEvidence { is_incomplete: true, ..peaked_at(3) }.suggestion(&step(512), true), None);
        let unsure = MemoryEvidence { may_need_more: true, ..peaked_at(3) };
        assert_eq!(unsure.suggestion(&step(512), true), Some(Size::mib(512)));
    }

    #[test]
    fn a_limit_that_resume_raised_is_too_low_for_a_new_run_with_larger_buffers() {
        let resumed = StepSpec { task_limits: Some(Resources::new(Size::mib(1024), 1)), ..step(64) };
        assert_eq!(peaked_at(800).suggestion(&resumed, true), Some(Size::mib(2048)));
    }

    #[test]
    fn an_attempt_that_reports_after_it_was_lost_counts_once() {
        let mut evidence = peaked_at(3);
        evidence.add_usage(evidence.usage, Usage { peak_memory: Size::mib(5), cpu_micros: 7 });
        assert_eq!(evidence.usage, Some(Usage { peak_memory: Size::mib(5), cpu_micros: 7 }));
    }
}
