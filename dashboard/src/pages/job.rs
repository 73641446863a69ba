//! A job's page: first what is wrong, then how far it is, then the detail.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::Html;
use jetmill_config::StepIndex;
use jetmill_protocol::{AttemptState, JobState, JobStatus, WorkerId};

use super::pager::Pager;
use super::steps::{Step, steps};
use super::{Tab, link, render};
use crate::attempts::{self, AttemptPage, Order, Selection};
use crate::charts::graph::Graph;
use crate::charts::partitions::Partitions;
use crate::charts::throughput::ThroughputChart;
use crate::charts::timeline::Timeline;
use crate::problem::Result;
use crate::settings::{Group, Row};
use crate::source::{Job, Source};
use crate::text::{Fraction, Length, Moment, Number, PerSecond};

const ROWS: u32 = 15;

#[derive(Template)]
#[template(path = "job.html")]
struct JobPage<'a> {
    job: &'a Job,
    status: &'a JobStatus,
    selection: Selection,
    page: AttemptPage,
    steps: Vec<Step<'a>>,
    graph: Option<Graph<'a>>,
    timeline: Option<Timeline<'a>>,
    throughput: Option<ThroughputChart>,
    partitions: Vec<Partitions<'a>>,
}

pub async fn show(
    State(source): State<Arc<Source>>,
    Path(job): Path<String>,
    Query(selection): Query<Selection>,
) -> Result<Html<String>> {
    source.with_job(&job, |job| render(&JobPage::new(job, selection))).await
}

impl<'a> JobPage<'a> {
    fn new(job: &'a Job, selection: Selection) -> Self {
        let reducers = |step| job.status.steps.get(usize::from(step)).map_or(0, |step| step.reduces.total);
        let steps = steps(job);
        let mut partitions = Partitions::of_steps(&job.attempts, reducers);
        partitions.retain(|chart| steps.iter().any(|step| step.index == chart.step));
        Self {
            job,
            status: &job.status,
            page: Selection { limit: Some(ROWS), ..selection.clone() }.page(&job.attempts, job.now),
            selection,
            steps,
            graph: Graph::new(&job.status.graph),
            timeline: Timeline::new(&job.attempts, &job.status.lost_workers, job.now),
            throughput: job.status.throughput.as_ref().map(ThroughputChart::new),
            partitions,
        }
    }

    /// Why the job waits, unless a finding says so already.
    fn waiting(&self) -> Option<&String> {
        let is_new =
            |reason: &&String| self.status.findings.iter().all(|finding| finding.message != **reason);
        self.status.waiting.as_ref().filter(is_new)
    }

    fn step_name(&self, step: &StepIndex) -> &str {
        self.status.step(*step).map_or("", |step| &step.name)
    }

    /// Those of the steps that are shown, so that a loop has one round's, and then the job's own.
    fn settings(&self) -> Vec<&Group> {
        let of_steps = self.steps.iter().filter_map(|step| self.job.settings.get(usize::from(step.index)));
        of_steps.chain(self.job.settings.last()).collect()
    }

    fn counters(&self) -> Vec<Group> {
        let counters: Vec<_> = self.status.counters.iter().collect();
        let group = |counters: &[(&str, &str, i64)]| Group {
            title: counters[0].0.to_owned(),
            rows: counters
                .iter()
                .map(|&(_, name, amount)| Row { name: name.to_owned(), value: amount.grouped() })
                .collect(),
        };
        counters.chunk_by(|a, b| a.0 == b.0).map(group).collect()
    }

    fn state_tabs(&self) -> Vec<Tab> {
        use AttemptState::{Failed, Lost, Running, Stopped, Succeeded};
        let tab = |state: Option<AttemptState>| {
            let selection = Selection { state, offset: None, ..self.selection.clone() };
            Tab {
                label: state.map_or("all", |state| state.label()),
                count: Some(self.job.attempts.iter().filter(|attempt| selection.admits(attempt)).count()),
                link: link(&selection, "attempts"),
                current: state == self.selection.state,
            }
        };
        let states = [None].into_iter().chain([Running, Failed, Lost, Stopped, Succeeded].map(Some));
        states.map(tab).filter(|tab| tab.current || tab.count > Some(0)).collect()
    }

    fn order_tabs(&self) -> Vec<Tab> {
        let tab = |(label, order)| Tab {
            label,
            count: None,
            link: link(&Selection { sort: Some(order), offset: None, ..self.selection.clone() }, "attempts"),
            current: order == self.selection.sort.unwrap_or(Order::Newest),
        };
        [("newest", Order::Newest), ("slowest", Order::Slowest), ("most memory", Order::Memory)]
            .map(tab)
            .into()
    }

    /// The filters that have no tabs, in words.
    fn narrowed_to(&self) -> Option<String> {
        let Selection { step, kind, task, worker, .. } = &self.selection;
        let parts = [
            step.map(|step| format!("step {}", self.step_name(&step))),
            kind.map(|kind| format!("{} tasks", kind.name())),
            task.map(|task| format!("task {task}")),
            worker.as_ref().map(|worker| format!("worker {worker}")),
        ];
        parts.into_iter().flatten().reduce(|text, part| format!("{text}, {part}"))
    }

    fn worker_link(worker: &WorkerId) -> String {
        link(&Selection { worker: Some(worker.clone()), ..Selection::default() }, "attempts")
    }

    fn pager(&self) -> Pager {
        let link = |offset| link(&Selection { offset: Some(offset), ..self.selection.clone() }, "attempts");
        Pager::new(self.selection.offset.unwrap_or(0), ROWS, self.page.total, link)
    }
}
