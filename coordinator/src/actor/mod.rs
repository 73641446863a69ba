//! Drives the machine: feeds it requests and ticks, and carries out its effects without ever waiting on them.

mod catalog;
mod load;
mod log;
mod operations;
mod retention;
mod revision;
mod sweep;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jetmill_bus::{BACKOFF, Bus, BusError, Incoming};
use jetmill_config::settings::CoordinatorSettings;
use jetmill_history::JobHistory;
use jetmill_protocol::{JobId, Offer, Request, Response, Timestamp, Welcome, random_bits};
use jetmill_storage::{StorageError, Store};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use self::catalog::Catalog;
use self::operations::JobFiles;
use crate::machine::{Effect, Event, Machine, RequestId, TICK};

/// How long an exit waits for the last records to be journalled, and for a commit to end.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// The pause before a coordinator asks for the lease, or about the leader, again.
const RETRY: Duration = Duration::from_secs(1);
/// The pauses between tries of work on the store.
const STORE_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_millis(700))
    .with_jitter()
    .without_max_times();

#[derive(Clone, Debug, PartialEq)]
pub enum Mode {
    /// Takes up every unfinished job that the cluster of this name has in the store.
    Cluster(String),
    /// Shares the store with other runs, so takes up only the jobs that it is asked to.
    Embedded,
}

#[derive(Debug, thiserror::Error)]
pub enum CoordinatorError {
    #[error(transparent)]
    Store(#[from] StorageError),
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error(
        "this cluster's leader uses another store, at {0}: give a standby the same --store, \
         or name a cluster of its own with --cluster"
    )]
    OtherStore(String),
}

/// Leads whenever it can, until `shutdown`. Jobs that are running then can be taken up again.
///
/// `store_id` is what [`Store::initialize`] returned.
pub async fn serve(
    bus: Arc<dyn Bus>,
    store: Store,
    store_id: String,
    settings: CoordinatorSettings,
    mode: Mode,
    shutdown: CancellationToken,
) -> Result<(), CoordinatorError> {
    let is_embedded = mode == Mode::Embedded;
    let shared = Arc::new(Shared { catalog: Catalog::new(store.clone()), store, store_id, settings, mode });
    loop {
        let lead = (|| bus.lead(shared.settings.lease))
            .retry(BACKOFF.with_min_delay(RETRY).with_max_delay(RETRY))
            .when(BusError::is_unavailable)
            .notify(|cause: &BusError, _| tracing::warn!(%cause, "cannot stand for leader"));
        let mut term = tokio::select! {
            biased;
            () = shutdown.cancelled() => break,
            store = leader_on_another_store(&*bus, &shared.store_id), if !is_embedded => {
                return Err(CoordinatorError::OtherStore(store));
            }
            term = lead => term?,
        };
        if !is_embedded {
            tracing::info!(store = %shared.store.root(), "leading");
        }
        let ended = Actor::new(shared.clone(), term.offers, term.queue_error)
            .run(&*bus, &mut term.requests, &shutdown)
            .await;
        drop(term.requests);
        term.resign.await;
        match ended {
            Err(error) if is_embedded => return Err(error.into()),
            Err(error) => tracing::warn!(%error, "stepping down"),
            Ok(()) if is_embedded || shutdown.is_cancelled() => break,
            Ok(()) => tracing::warn!("another coordinator holds the lease: stepping down"),
        }
        // The pause gives a standby the first chance at the lease.
        shutdown.run_until_cancelled(tokio::time::sleep(RETRY)).await;
    }
    Ok(())
}

/// Returns once the leader is found to use another store, with that store's URL. If this coordinator took over
/// from it, it would find none of the cluster's jobs.
async fn leader_on_another_store(bus: &dyn Bus, store_id: &str) -> String {
    loop {
        match bus.request(&Request::Hello).await {
            Ok(Response::Welcome(leader)) if leader.store_id != store_id => return leader.store,
            _ => tokio::time::sleep(RETRY).await,
        }
    }
}

/// What every term, and all of its background work, shares.
struct Shared {
    store: Store,
    store_id: String,
    catalog: Catalog,
    settings: CoordinatorSettings,
    mode: Mode,
}

/// What background work sends back.
enum Message {
    Event(Event),
    Loaded(Arc<JobFiles>, Box<JobHistory>),
    CancelRequested(JobId),
    /// The term cannot go on.
    Broken(StorageError),
}

#[derive(Clone)]
struct Mailbox(mpsc::UnboundedSender<Message>);

impl Mailbox {
    fn send(&self, message: Message) {
        // Sending fails only once the term has ended, when the message no longer matters.
        let _ = self.0.send(message);
    }

    fn event(&self, event: Event) {
        self.send(Message::Event(event));
    }
}

struct Actor {
    shared: Arc<Shared>,
    machine: Machine,
    /// When the term began. The machine's time counts from this, so changes to the system's clock do not move it.
    began: (Timestamp, Instant),
    offers: mpsc::UnboundedSender<(String, Offer)>,
    queue_error: watch::Receiver<Option<String>>,
    replies: HashMap<RequestId, oneshot::Sender<Response>>,
    requests_seen: RequestId,
    files: HashMap<JobId, Arc<JobFiles>>,
    /// Dropped with the actor, so a deposed coordinator's work stops with it.
    background: JoinSet<()>,
    mailbox: Mailbox,
    inbox: mpsc::UnboundedReceiver<Message>,
}

impl Actor {
    fn new(
        shared: Arc<Shared>,
        offers: mpsc::UnboundedSender<(String, Offer)>,
        queue_error: watch::Receiver<Option<String>>,
    ) -> Self {
        let (began, (mailbox, inbox)) = ((Timestamp::now(), Instant::now()), mpsc::unbounded_channel());
        Self {
            machine: Machine::new(&shared.settings, random_bits(), began.0),
            shared,
            began,
            offers,
            queue_error,
            replies: HashMap::new(),
            requests_seen: 0,
            files: HashMap::new(),
            background: JoinSet::new(),
            mailbox: Mailbox(mailbox),
            inbox,
        }
    }

    async fn run(
        mut self,
        bus: &dyn Bus,
        requests: &mut mpsc::Receiver<Incoming>,
        shutdown: &CancellationToken,
    ) -> Result<(), StorageError> {
        match self.shared.mode.clone() {
            Mode::Cluster(name) => {
                self.background.spawn(sweep::find_unfinished(
                    self.shared.clone(),
                    name,
                    self.mailbox.clone(),
                ));
                if let Some(time) = self.shared.settings.retention {
                    self.background.spawn(retention::apply(self.shared.store.clone(), time));
                }
            }
            Mode::Embedded => self.feed(Event::Unfinished(Vec::new())),
        }
        self.background.spawn(sweep::find_stale(self.shared.clone(), self.mailbox.clone()));
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                incoming = requests.recv() => match incoming {
                    Some(Incoming { request, reply }) => self.request(request, Some(reply)),
                    None => return Ok(()),
                },
                Some(message) = self.inbox.recv() => self.receive(message)?,
                Some(joined) = self.background.join_next() => {
                    joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                }
                Ok(()) = self.queue_error.changed() => {
                    let error = self.queue_error.borrow_and_update().clone();
                    self.feed(Event::QueueError(error));
                }
                _ = ticks.tick() => self.feed(Event::Tick { connected: bus.is_connected() }),
                () = shutdown.cancelled() => {
                    return tokio::time::timeout(EXIT_GRACE, self.finish_journals()).await.unwrap_or(Ok(()));
                }
            }
        }
    }

    async fn finish_journals(&mut self) -> Result<(), StorageError> {
        self.feed(Event::Exiting);
        while !self.machine.may_exit()
            && let Some(message) = self.inbox.recv().await
        {
            self.receive(message)?;
            self.feed(Event::Exiting);
        }
        Ok(())
    }

    fn request(&mut self, request: Request, reply: Option<oneshot::Sender<Response>>) {
        self.requests_seen += 1;
        self.replies.extend(reply.map(|reply| (self.requests_seen, reply)));
        self.feed(Event::Request(self.requests_seen, request));
    }

    fn receive(&mut self, message: Message) -> Result<(), StorageError> {
        match message {
            Message::Event(event) => self.feed(event),
            Message::Loaded(files, history) => {
                let job = history.id;
                if self.shared.mode == Mode::Embedded {
                    self.background
                        .spawn(load::watch_for_cancel(Arc::downgrade(&files), self.mailbox.clone()));
                }
                self.files.insert(job, files);
                self.feed(Event::Loaded(job, Ok(history)));
            }
            Message::CancelRequested(job) => self.request(Request::Cancel { job }, None),
            Message::Broken(error) => return Err(error),
        }
        Ok(())
    }

    fn feed(&mut self, event: Event) {
        for effect in self.machine.handle(event, self.began.0 + self.began.1.elapsed()) {
            self.perform(effect);
        }
    }

    fn perform(&mut self, effect: Effect) {
        let (shared, mailbox) = (self.shared.clone(), self.mailbox.clone());
        match effect {
            Effect::Reply(id, response) => self.reply(id, response),
            Effect::Offer(pool, offer) => drop(self.offers.send((pool, offer))),
            Effect::Load(job, intent) => {
                drop(self.background.spawn(load::load(shared, job, intent, mailbox)))
            }
            Effect::Append(job, batch) => {
                log::records(job, &batch, &shared.mode);
                self.background.spawn(self.files[&job].clone().append(batch, mailbox));
            }
            Effect::Operation(job, operation) => {
                drop(self.background.spawn(self.files[&job].clone().run(operation, mailbox)))
            }
            Effect::Unload(job) => drop(self.files.remove(&job)),
            Effect::Consult(id, Request::Hello) => self.reply(id, self.welcome()),
            Effect::Consult(id, request) => {
                self.answer(id, async move { shared.catalog.consult(request).await })
            }
            Effect::List(id, query, held) => {
                self.answer(id, async move { shared.catalog.list(query, held).await })
            }
        }
    }

    fn reply(&mut self, id: RequestId, response: Response) {
        if let Some(reply) = self.replies.remove(&id) {
            // Sending fails only if whoever asked has given up.
            let _ = reply.send(response);
        }
    }

    fn welcome(&self) -> Response {
        Response::Welcome(Welcome {
            store: self.shared.store.root().to_string(),
            store_id: self.shared.store_id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            holds_outputs: true,
            packs_outputs: true,
            revises_jobs: true,
            queue_error: self.queue_error.borrow().clone(),
        })
    }

    fn answer(
        &mut self,
        id: RequestId,
        answer: impl Future<Output = Result<Response, StorageError>> + Send + 'static,
    ) {
        if let Some(reply) = self.replies.remove(&id) {
            self.background.spawn(async move { drop(reply.send(answer.await.unwrap_or_else(response_to))) });
        }
    }
}

fn response_to(error: StorageError) -> Response {
    match error {
        _ if error.may_be_temporary() => Response::Busy(error.to_string()),
        _ => Response::Refused(error.to_string()),
    }
}
