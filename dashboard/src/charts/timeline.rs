//! A job's attempts along time: a lane for each worker, and in it a row for each busy slot.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use jetmill_protocol::{AttemptState, AttemptStatus, LostWorker, TaskKind, Timestamp, WorkerId};

use super::axis::Axis;
use crate::text::{Length, Number};

/// Further workers share one lane.
const MAX_LANES: usize = 40;
/// Slots share rows, to keep all lanes together within this.
const MAX_ROWS: usize = 48;
/// With more attempts than this, neighbours that style alike are drawn as one bar.
const MAX_SEPARATE: usize = 1_000;
/// The narrowest bar, and the narrowest gap between joined bars, in percent.
const GRAIN: f32 = 0.3;

pub struct Timeline<'a> {
    pub lanes: Vec<Lane<'a>>,
    pub ticks: Vec<(f32, String)>,
    pub legend: Vec<BarStyle>,
    /// In pixels.
    pub row_height: usize,
    pub joined: bool,
}

pub struct Lane<'a> {
    /// `None` for the shared lane.
    pub worker: Option<&'a WorkerId>,
    pub workers: usize,
    /// Where the worker was given up for lost, unless it came back.
    pub lost_at: Option<f32>,
    pub rows: usize,
    /// In the order of painting, trouble last.
    pub bars: Vec<Bar<'a>>,
}

pub struct Bar<'a> {
    pub x: f32,
    pub width: f32,
    pub row: usize,
    pub style: BarStyle,
    pub first: &'a AttemptStatus,
    pub count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BarStyle {
    First(TaskKind),
    Stopped,
    Retry,
    Backup,
    Lost,
    Failed,
}

impl BarStyle {
    fn of(attempt: &AttemptStatus) -> Self {
        match attempt.state {
            AttemptState::Failed => Self::Failed,
            AttemptState::Lost => Self::Lost,
            _ if attempt.backup => Self::Backup,
            AttemptState::Stopped => Self::Stopped,
            _ if attempt.id.number > 0 => Self::Retry,
            _ => Self::First(attempt.id.task.kind),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::First(kind) => kind.name(),
            Self::Stopped => "stopped",
            Self::Retry => "retry",
            Self::Backup => "backup",
            Self::Lost => "lost",
            Self::Failed => "failed",
        }
    }
}

impl Bar<'_> {
    pub fn title(&self) -> String {
        let AttemptStatus { id, state, started_at, ended_at, .. } = self.first;
        match (self.count, ended_at) {
            (1, Some(end)) => format!("{id}: {} after {}", state.label(), end.since(*started_at).brief()),
            (1, None) => format!("{id}: {}", state.label()),
            (count, _) => format!("{} ({}), from {id}", count.of("attempt"), self.style.name()),
        }
    }
}

impl<'a> Timeline<'a> {
    /// Takes the attempts in the order that they started.
    pub fn new(attempts: &'a [AttemptStatus], lost: &[LostWorker], now: Timestamp) -> Option<Self> {
        let start = attempts.first()?.started_at;
        let end =
            attempts.iter().map(|attempt| attempt.ended_at.unwrap_or(now).max(attempt.started_at)).max()?;
        let axis = Axis { start, end };
        let joined = attempts.len() > MAX_SEPARATE;

        let mut workers = by_worker(attempts);
        let mut others = Vec::new();
        if workers.len() > MAX_LANES {
            let troubled = |attempt: &&AttemptStatus| BarStyle::of(attempt) >= BarStyle::Lost;
            workers.sort_by_cached_key(|attempts| !attempts.iter().any(troubled));
            others = workers.split_off(MAX_LANES - 1);
        }
        let max_rows = MAX_ROWS / workers.len();
        let mut lanes: Vec<_> =
            workers.iter().map(|attempts| Lane::new(attempts, &axis, max_rows, joined)).collect();
        // A worker whose attempts were overtaken by backups before it timed out has no lost attempt to show it.
        for lane in &mut lanes {
            let loss = lost.iter().find(|lost| Some(&lost.id) == lane.worker);
            lane.lost_at = lane.lost_at.or(loss.map(|lost| axis.place(Some(lost.lost_at))));
        }
        if !others.is_empty() {
            let mut attempts = others.concat();
            attempts.sort_by_key(|attempt| attempt.started_at);
            let lane = Lane::new(&attempts, &axis, max_rows, joined);
            lanes.push(Lane { worker: None, workers: others.len(), lost_at: None, ..lane });
        }

        let mut legend: Vec<_> = lanes.iter().flat_map(|lane| &lane.bars).map(|bar| bar.style).collect();
        legend.sort_unstable();
        legend.dedup();
        let row_height = if lanes.iter().map(|lane| lane.rows).sum::<usize>() <= 16 { 18 } else { 10 };
        Some(Self { lanes, ticks: axis.ticks(), legend, row_height, joined })
    }
}

/// Workers come in the order of their first attempts.
fn by_worker(attempts: &[AttemptStatus]) -> Vec<Vec<&AttemptStatus>> {
    let mut workers = HashMap::<_, Vec<_>>::new();
    for attempt in attempts {
        workers.entry(&attempt.worker).or_default().push(attempt);
    }
    let mut workers: Vec<_> = workers.into_values().collect();
    workers.sort_by_key(|attempts| (attempts[0].started_at, attempts[0].id));
    workers
}

impl<'a> Lane<'a> {
    fn new(attempts: &[&'a AttemptStatus], axis: &Axis, max_rows: usize, joined: bool) -> Self {
        let mut slots = Slots::default();
        let mut bars = Vec::<Bar>::new();
        let mut latest = HashMap::<_, usize>::new();
        for &attempt in attempts {
            let row = slots.take(attempt.started_at, attempt.ended_at.unwrap_or(axis.end)) % max_rows;
            let style = BarStyle::of(attempt);
            let x = axis.place(Some(attempt.started_at)).min(100.0 - GRAIN);
            let end = axis.place(attempt.ended_at).max(x + GRAIN);
            match latest.get(&(row, style)).map(|&index| &mut bars[index]) {
                Some(bar) if joined && x <= bar.x + bar.width + GRAIN => {
                    bar.width = bar.width.max(end - bar.x);
                    bar.count += 1;
                }
                _ => {
                    latest.insert((row, style), bars.len());
                    bars.push(Bar { x, width: end - x, row, style, first: attempt, count: 1 });
                }
            }
        }
        bars.sort_by_key(|bar| bar.style);

        let last_start = attempts.last().map(|attempt| attempt.started_at);
        // A lost attempt with a profile had finished: what went missing is its output, and not its worker.
        let losses = attempts
            .iter()
            .filter(|attempt| attempt.state == AttemptState::Lost && attempt.profile.is_none());
        let lost_at =
            losses.filter_map(|attempt| attempt.ended_at).max().filter(|&lost| Some(lost) >= last_start);
        Self {
            worker: attempts.first().map(|attempt| &attempt.worker),
            workers: 1,
            lost_at: lost_at.map(|time| axis.place(Some(time))),
            rows: slots.count.min(max_rows),
            bars,
        }
    }
}

/// The journal does not say which slot ran an attempt, so each is given the lowest that is free.
#[derive(Default)]
struct Slots {
    busy: BinaryHeap<Reverse<(Timestamp, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
    count: usize,
}

impl Slots {
    fn take(&mut self, start: Timestamp, end: Timestamp) -> usize {
        while let Some(&Reverse((until, slot))) = self.busy.peek()
            && until <= start
        {
            self.busy.pop();
            self.free.push(Reverse(slot));
        }
        let slot = self.free.pop().map_or(self.count, |Reverse(slot)| slot);
        self.count = self.count.max(slot + 1);
        self.busy.push(Reverse((end, slot)));
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::attempts::tests::succeeded;

    #[test]
    fn a_lost_worker_its_retry_and_a_backup_stand_out() {
        let mut attempts = [
            succeeded(TaskKind::Map, 0, "a", 0..400),
            succeeded(TaskKind::Map, 1, "b", 0..900),
            succeeded(TaskKind::Map, 0, "b", 400..500),
            succeeded(TaskKind::Map, 1, "b", 600..1000),
        ];
        attempts[0].state = AttemptState::Lost;
        attempts[2].id.number = 1;
        attempts[3].backup = true;

        let timeline = Timeline::new(&attempts, &[], Timestamp(5000)).unwrap();
        let [a, b] = timeline.lanes.as_slice() else { panic!("two workers make two lanes") };
        assert_eq!((a.lost_at, b.lost_at), (Some(40.0), None));
        let bars: Vec<_> = b.bars.iter().map(|bar| (bar.style.name(), bar.row, bar.x.round())).collect();
        assert_eq!(bars, [("map", 0, 0.0), ("retry", 1, 40.0), ("backup", 1, 60.0)]);
        let labels: Vec<_> = timeline.ticks.iter().map(|(_, label)| label).collect();
        assert_eq!(labels, ["0", "200 ms", "400 ms", "600 ms", "800 ms"]);
    }

    #[test]
    fn lost_output_is_not_a_lost_worker() {
        let mut attempts = [succeeded(TaskKind::Map, 0, "a", 0..400)];
        (attempts[0].state, attempts[0].profile) = (AttemptState::Lost, Some(<_>::default()));
        assert_eq!(Timeline::new(&attempts, &[], Timestamp(500)).unwrap().lanes[0].lost_at, None);
    }

    #[test]
    fn a_huge_job_makes_few_bars_and_hides_no_failure() {
        let map = |index: u32| {
            let start = u64::from(index / 4000) * 1000;
            succeeded(TaskKind::Map, index, &format!("worker-{}", index % 500), start..start + 990)
        };
        let mut attempts: Vec<_> = (0..100_000).map(map).collect();
        attempts[77_499].state = AttemptState::Failed;

        let timeline = Timeline::new(&attempts, &[], Timestamp(0)).unwrap();
        let bars = || timeline.lanes.iter().flat_map(|lane| &lane.bars);
        assert_eq!(timeline.lanes.iter().map(|lane| lane.workers).sum::<usize>(), 500);
        assert_eq!(bars().map(|bar| bar.count).sum::<usize>(), 100_000);
        assert_eq!(bars().count(), MAX_LANES + 1);
        assert_eq!(timeline.lanes[0].bars.last().unwrap().first.id, attempts[77_499].id);
    }
}
