//! `jetmill cache`: what the store's cache holds, and emptying it.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use jetmill_config::Size;
use jetmill_protocol::{TaskKind, Timestamp};
use jetmill_storage::{Cache, CacheItem};
use serde::Serialize;

use super::cache_why::Explanation;
use crate::report::{counted, elapsed};
use crate::table::Table;
use crate::terminal::{print, print_json};
use crate::{Result, Session, note};

const CONCURRENT_READS: usize = 32;

#[derive(Debug, clap::Args)]
pub struct CacheArgs {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the answer, or what the cache then holds, as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show what the cache holds, step by step. This is the default
    List,
    /// Delete all of it. Running jobs are not harmed
    Clear,
    /// Delete what was used least recently, until the rest fits in SIZE
    Trim { size: Size },
    /// Say what made each step of a job run, and not come from the cache
    Why {
        /// The job's id, or a unique prefix of it
        job: String,
    },
}

/// As JSON these are public: fields are added, never changed.
#[derive(Serialize)]
struct Listing {
    entries: u64,
    bytes: u64,
    /// The most recently used come first.
    steps: Vec<Group>,
}

/// The results of one kind of task, of the steps that have one name.
#[derive(Serialize)]
struct Group {
    name: String,
    kind: TaskKind,
    entries: u64,
    bytes: u64,
    last_used: Timestamp,
}

impl CacheArgs {
    /// The job that the command asks about, if any.
    pub fn job(&self) -> Option<&str> {
        if let Some(Action::Why { job }) = &self.action { Some(job) } else { None }
    }

    pub async fn run(&self, session: &Session) -> Result<()> {
        session.check_store().await?;
        let cache = session.store().cache();
        let limit = match &self.action {
            None | Some(Action::List) => None,
            Some(Action::Clear) => Some(Size(0)),
            Some(Action::Trim { size }) => Some(*size),
            Some(Action::Why { job }) => {
                let explanation = Explanation::of(session, session.find(job).await?).await?;
                return if self.json { print_json(&explanation) } else { print(&explanation.to_string()) };
            }
        };
        if let Some(limit) = limit {
            let deleted = cache.trim(limit).await?;
            note!("deleted {}", summary(deleted.len() as u64, deleted.iter().map(|item| item.size).sum()));
        }
        match (self.json, limit) {
            (true, _) => print_json(&Listing::of(&cache).await?),
            (false, None) => print(&Listing::of(&cache).await?.to_text()),
            (false, Some(_)) => Ok(()),
        }
    }
}

impl Listing {
    async fn of(cache: &Cache) -> Result<Self> {
        let items = cache.list().await?;
        let label = async |item: &CacheItem| match item.key {
            Some(key) => cache.get(key).await.map(|entry| entry.map(|entry| (entry.step, entry.task.kind))),
            None => Ok(None),
        };
        let labels: Vec<_> = stream::iter(&items).map(label).buffered(CONCURRENT_READS).try_collect().await?;

        let mut groups = BTreeMap::new();
        for (item, (name, kind)) in items.iter().zip(labels).filter_map(|(item, label)| Some((item, label?)))
        {
            let empty = Group { name: name.clone(), kind, entries: 0, bytes: 0, last_used: item.last_used };
            let group = groups.entry((name, kind)).or_insert(empty);
            (group.entries, group.bytes) = (group.entries + 1, group.bytes + item.size);
        }
        let mut steps: Vec<_> = groups.into_values().collect();
        steps.sort_by_key(|group| std::cmp::Reverse(group.last_used));
        let entries = steps.iter().map(|group| group.entries).sum();
        Ok(Self { entries, bytes: items.iter().map(|item| item.size).sum(), steps })
    }

    fn to_text(&self) -> String {
        if self.bytes == 0 {
            return "The cache is empty.".into();
        }
        let mut table = Table::new(&["STEP", "TASKS", "RESULTS", "SIZE", "UNUSED FOR"], &[2, 3, 4]);
        for Group { name, kind, entries, bytes, last_used } in &self.steps {
            let (entries, size) = (entries.to_string(), Size(*bytes).to_string());
            table.row(&[name, kind.name(), &entries, &size, &elapsed(*last_used, None)]);
        }
        format!("{}\n{} in all", table.lines().join("\n"), summary(self.entries, self.bytes))
    }
}

fn summary(entries: u64, bytes: u64) -> String {
    format!("{}, {}", counted(entries, "result"), Size(bytes))
}
