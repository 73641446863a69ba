//! A job's status in words.

use std::time::Duration;

use indicatif::HumanCount;
use jetmill_protocol::{Counters, JobError, JobState, JobStatus, Remedy, TaskCounts, Timestamp};

use crate::advice::command;
use crate::status_sections;
use crate::step_summaries::step_summaries;
use crate::table::Table;
use crate::terminal::line;

/// For the end of a run. What matters most comes last, where the eye is.
pub(crate) fn ending(status: &JobStatus, with_counters: bool) -> String {
    let mut lines = Vec::new();
    if with_counters && status.state == JobState::Succeeded {
        lines.extend(step_summaries(status));
    }
    lines.extend(findings(status));
    lines.push(headline(status));
    lines.extend(outcome(status));
    lines.join("\n")
}

/// For `jetmill status`.
pub(crate) fn details(status: &JobStatus) -> String {
    let headings =
        ["STEP", "STATE", "MAPS", "REDUCES", "RECORDS IN", "OUT", "FAILED ATTEMPTS", "TIME", "OUTPUT"];
    let mut steps = Table::new(&headings, &[2, 3, 4, 5, 6, 7]);
    let records =
        |count: Option<i64>| count.map(|it| HumanCount(it.unsigned_abs()).to_string()).unwrap_or_default();
    for step in status.steps.iter().filter(|step| step.is_listed()) {
        let failed = step.maps.failed + step.merges.failed + step.reduces.failed + step.packs.failed;
        let time = step.started_at.map(|start| elapsed(start, step.ended_at.or(status.ended_at)));
        steps.row(&[
            step.name.as_str(),
            if step.state == status.state { status.label() } else { step.state.name() },
            &fraction(step.maps),
            &fraction(step.reduces),
            &records(step.records_in()),
            &records(step.records_out()),
            &failed.to_string(),
            &time.unwrap_or_default(),
            &step.output,
        ]);
    }
    let mut lines = vec![headline(status)];
    lines.extend(
        status.submitter.iter().map(|submitter| format!("  by:     {}", line(&submitter.to_string()))),
    );
    lines.extend(status.waiting.iter().map(|reason| format!("waiting: {}", line(reason))));
    lines.extend(outcome(status));
    let mut sections = vec![
        lines,
        steps.lines(),
        status_sections::graph(status),
        status_sections::memory_and_cpu(status),
        status_sections::throughput(status),
        status_sections::lost_workers(&status.lost_workers),
    ];
    for step in status.steps.iter().filter(|step| !step.counters.is_empty()) {
        let heading = (status.steps.len() > 1).then(|| format!("== {} ==", line(&step.name)));
        sections.push(heading.into_iter().chain(counters(&step.counters)).collect());
    }
    sections.push(findings(status).collect());
    let sections = sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n"));
    sections.collect::<Vec<_>>().join("\n\n")
}

pub(crate) fn title(status: &JobStatus) -> String {
    format!("job {} ({})", status.id, line(&status.name))
}

pub(crate) fn headline(status: &JobStatus) -> String {
    let (title, time) = (title(status), elapsed(status.submitted_at, status.ended_at));
    match status.state {
        JobState::Pending => format!("{title} has been pending for {time}"),
        JobState::Running => format!("{title} has been running for {time}"),
        JobState::Succeeded => format!("{title} succeeded in {time}"),
        JobState::Failed if is_refused(status) => format!("{title} was refused"),
        JobState::Failed if status.interrupted => format!("{title} was interrupted after {time}"),
        JobState::Failed => format!("{title} failed after {time}"),
        JobState::Cancelled => format!("{title} was cancelled after {time}"),
    }
}

pub(crate) fn is_refused(status: &JobStatus) -> bool {
    status.error.as_ref().is_some_and(|error| error.refused)
}

fn outcome(status: &JobStatus) -> Vec<String> {
    let error = status.error.as_ref().filter(|_| !status.interrupted);
    let mut lines = error.map(|error| failure(status, error)).unwrap_or_default();
    if status.state == JobState::Succeeded {
        let tasks = |counts: TaskCounts, kind: &str| match counts.reused {
            0 => counted(counts.total, kind),
            reused => format!("{} ({reused} reused)", counted(counts.total, kind)),
        };
        lines.push(format!("  tasks:  {}, {}", tasks(status.maps, "map"), tasks(status.reduces, "reduce")));
        let intermediate = format!("/work/{}/", status.id);
        let kept = status.steps.iter().filter(|step| !step.output.contains(&intermediate));
        lines.extend(kept.map(|step| format!("  output: {}", line(&step.output))));
    } else if let Some(flags) = status.resume_flags() {
        let resume = command("resume", status.id);
        let purpose = match error.map(|error| error.remedy) {
            Some(Remedy::UpdateCode) => "Once the code is fixed, to continue",
            Some(Remedy::FixEnvironment) => "Once that is mended, to continue",
            Some(Remedy::SkipBadRecords { .. }) => "To set such records aside, and continue",
            _ => "To continue",
        };
        lines.push(format!("{purpose} from the finished tasks: {resume}{flags}"));
        let may_be_a_bug =
            |error: &JobError| matches!(error.remedy, Remedy::Resume | Remedy::SkipBadRecords { .. });
        if error.is_some_and(|error| error.debuggable && may_be_a_bug(error)) {
            lines.push("After a fix to the code, add --update-code.".into());
        }
    }
    lines
}

fn failure(status: &JobStatus, error: &JobError) -> Vec<String> {
    let mut lines = vec![format!("error: {}", error.message.trim_end())];
    let Some(attempt) = error.attempt.filter(|_| !error.refused || !error.log_tail.is_empty()) else {
        return lines;
    };
    let step = status.step(attempt.task.step).filter(|_| status.steps.len() > 1);
    let step = step.map(|step| format!(" of step `{}`", line(&step.name))).unwrap_or_default();
    lines.push(format!("  task:  {}{step}, attempt {attempt}", attempt.task));
    lines.extend(error.input.iter().map(|input| format!("  input: {}", line(input))));
    if !error.log_tail.trim().is_empty() {
        lines.push("  its log ends:".into());
        lines.extend(error.log_tail.trim_end().lines().map(|text| format!("    | {text}")));
        lines.push(format!("To read the whole log: {}", command("logs", status.id)));
    }
    if status.resumable && error.debuggable {
        lines.push(format!("To find the record that broke it: {}", command("debug", status.id)));
    }
    lines
}

fn findings(status: &JobStatus) -> impl Iterator<Item = String> {
    let findings = status.findings.iter().filter(|finding| status.waiting.as_ref() != Some(&finding.message));
    findings.map(|finding| format!("note: {}", line(&finding.message)))
}

fn counters(counters: &Counters) -> Vec<String> {
    let (mut table, mut current) = (Table::new(&[], &[1]), None);
    for (group, name, amount) in counters.iter() {
        if current.replace(group) != Some(group) {
            table.row(&[group, ""]);
        }
        table.row(&[format!("  {name}"), signed(amount)]);
    }
    table.lines()
}

pub(crate) fn signed(amount: i64) -> String {
    format!("{}{}", if amount < 0 { "-" } else { "" }, HumanCount(amount.unsigned_abs()))
}

pub(crate) fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn fraction(counts: TaskCounts) -> String {
    format!("{}/{}", counts.done, counts.total)
}

/// From `start` to `end`, or to now.
pub(crate) fn elapsed(start: Timestamp, end: Option<Timestamp>) -> String {
    duration(end.unwrap_or_else(Timestamp::now).since(start))
}

pub(crate) fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 if time < Duration::from_millis(10) => format!("{:.3}s", time.as_secs_f64()),
        ..10 => format!("{:.2}s", time.as_secs_f64()),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3_600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h {:02}m", seconds / 3_600, seconds / 60 % 60),
        seconds => format!("{}d {:02}h", seconds / 86_400, seconds / 3_600 % 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_two_units() {
        let shown = [250, 59_000, 61_000, 3_720_000, 90_000_000].map(Duration::from_millis).map(duration);
        assert_eq!(shown, ["0.25s", "59s", "1m 01s", "1h 02m", "1d 01h"]);
    }

    #[test]
    fn counters_are_grouped_and_aligned() {
        let mut all = Counters::default();
        all.add("Map", "records", 1_234_567);
        all.add("Mine", "debt", -5);
        assert_eq!(counters(&all), ["Map", "  records  1,234,567", "Mine", "  debt            -5"]);
    }
}
