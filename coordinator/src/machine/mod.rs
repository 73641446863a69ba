//! The state machine: `handle(event, now) -> effects`.
//!
//! One machine lasts for one term of leadership. All that must outlast it is in the jobs' journals, and
//! workers tell the next one the rest.

mod attempts;
mod context;
mod dispatch;
mod heartbeats;
mod io;
mod job;
mod journal_buffer;
mod lifecycle;
mod limits;
mod live_attempt;
mod loops;
mod merging;
mod placement;
mod publishing;
mod queue;
mod reports;
mod requests;
mod status;
mod steps;
mod stragglers;
mod suspects;
mod workers;

use std::collections::BTreeMap;
use std::time::Duration;

use jetmill_config::settings::CoordinatorSettings;
use jetmill_history::LostWorkers;
use jetmill_protocol::{JobId, Request, Timestamp};

use self::context::{Context, Timing};
pub use self::io::{Done, Effect, Event, Intent, Operation, QueueId, RequestId, StepFiles};
use self::job::{Job, Lifecycle, Until};
pub use self::reports::MAX_LOSSES;

pub const TICK: Duration = Duration::from_millis(50);
/// How often the machine looks over all workers and attempts, and tells watchers how things stand.
const REVIEW: Duration = Duration::from_millis(250);
/// A gap this long between ticks means that the coordinator itself was frozen.
const FREEZE: Duration = Duration::from_secs(2);
/// How long an inherited job starts nothing, since its last starts may be known only to their workers. A worker
/// waits up to 2 s for the old coordinator's answer, and sends its next heartbeat half a second later.
const ROLL_CALL: Duration = Duration::from_secs(3);

pub struct Machine {
    jobs: BTreeMap<JobId, Job>,
    loading: BTreeMap<JobId, Loading>,
    knows_unfinished_jobs: bool,
    /// Silence from before this time may have been the coordinator's own deafness.
    listening_since: Timestamp,
    last_tick: Timestamp,
    last_review: Timestamp,
    first_offer: u64,
    offers_made: u64,
    lost_workers: LostWorkers,
    cx: Context,
}

struct Loading {
    intent: Intent,
    requests: Vec<(RequestId, Request)>,
}

impl Machine {
    /// Offers are numbered from `first_offer`, which should be random, so that no two terms share a number.
    pub fn new(settings: &CoordinatorSettings, first_offer: u64, now: Timestamp) -> Self {
        let timing = Timing {
            worker_timeout: settings.worker_timeout,
            backup_after: settings.backup_after,
            lock_renewal: jetmill_storage::LOCK_RENEWAL,
        };
        let (workers, reservations, totals, effects) = Default::default();
        Self {
            jobs: BTreeMap::new(),
            loading: BTreeMap::new(),
            knows_unfinished_jobs: false,
            listening_since: now,
            last_tick: now,
            last_review: now,
            first_offer,
            offers_made: 0,
            lost_workers: LostWorkers::default(),
            cx: Context {
                now,
                timing,
                workers,
                reservations,
                queue_error: None,
                autoscaled_pool: settings.autoscaled_pool.clone(),
                totals,
                effects,
            },
        }
    }

    pub fn handle(&mut self, event: Event, now: Timestamp) -> Vec<Effect> {
        self.cx.now = now;
        let cx = &mut self.cx;
        match event {
            Event::Request(id, request) => self.request(id, request),
            Event::Tick { connected } => self.tick(connected),
            Event::QueueError(error) => cx.queue_error = error,
            Event::Unfinished(jobs) => {
                self.knows_unfinished_jobs = true;
                jobs.into_iter().for_each(|job| self.load_unless_held(job, Intent::Recover));
            }
            Event::Stale(job) => self.load_unless_held(job, Intent::Sweep),
            Event::Loaded(job, result) => self.loaded(job, result),
            Event::Appended(id) => {
                let job = held(&mut self.jobs, id);
                job.stalled = None;
                job.journal_buffer.appended(&mut cx.effects);
            }
            Event::Stalled(id, cause) => held(&mut self.jobs, id).stalled = Some(cause),
            Event::Done(id, done) => held(&mut self.jobs, id).operation_done(done, cx),
            Event::Exiting => self.jobs.values_mut().for_each(|job| job.journal_buffer.hurry()),
        }
        self.jobs.retain(|&id, job| {
            job.advance(&mut self.cx);
            if job.lifecycle == Lifecycle::Closed {
                job.answer(|_| true, &mut self.cx);
                self.cx.effects.push(Effect::Unload(id));
            }
            job.lifecycle != Lifecycle::Closed
        });
        self.dispatch();
        std::mem::take(&mut self.cx.effects)
    }

    /// Whether an exit now would cost no work: every decision is in a journal, and no commit would be cut off.
    pub fn may_exit(&self) -> bool {
        self.jobs.values().all(|job| job.journal_buffer.is_durable() && !job.is_committing())
    }

    fn tick(&mut self, connected: bool) {
        let now = self.cx.now;
        if !connected || now.since(self.last_tick) >= FREEZE {
            self.listening_since = now;
        }
        self.last_tick = now;
        if now.since(self.last_review) < REVIEW {
            return;
        }
        self.last_review = now;
        self.forget_silent_workers();
        self.review_reservations();
        for job in self.jobs.values_mut() {
            job.answer(|until| until == Until::NextReview, &mut self.cx);
            job.roll_call.take_if(|began| now.since(self.listening_since.max(*began)) >= ROLL_CALL);
            job.recall_lost_offers(now);
            job.back_up_stragglers(&self.cx);
        }
    }

    fn may_yet_load(&self, job: JobId) -> bool {
        !self.knows_unfinished_jobs || self.loading.contains_key(&job)
    }
}

fn held(jobs: &mut BTreeMap<JobId, Job>, id: JobId) -> &mut Job {
    jobs.get_mut(&id).expect("a job is held until its last write and its last operation have ended")
}
