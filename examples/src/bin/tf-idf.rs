//! The four steps of `examples/tf-idf/job.toml`. The last is a join, with a mapper for each input.

use std::collections::BTreeMap;
use std::process::ExitCode;

use jetmill_examples::words;
use jetmill_mapreduce::{Context, Error, Job, Params, Result, Values, map_fn, reduce_fn, serve};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Deserialize)]
struct Document {
    id: String,
    text: String,
}

/// A word in a document, and its share of that document's words.
#[derive(Serialize, Deserialize)]
struct Posting {
    word: String,
    document: String,
    share: f64,
}

#[derive(Deserialize)]
struct Total {
    value: u64,
}

#[derive(Deserialize)]
struct Rarity {
    word: String,
    documents: u64,
}

fn postings(document: &Document, cx: &mut Context<(), Posting>) -> Result<()> {
    let mut counts = BTreeMap::new();
    words(&document.text).for_each(|word| *counts.entry(word).or_insert(0.0) += 1.0);
    let length: f64 = counts.values().sum();
    let posting = |(word, count)| Posting { word, document: document.id.clone(), share: count / length };
    counts.into_iter().try_for_each(|entry: (String, f64)| cx.emit((), posting(entry)))
}

/// Counts the records that have each key.
fn count_by<I: serde::de::DeserializeOwned + 'static>(key: fn(&I) -> &str) -> Job {
    let one = map_fn(move |record: &I, cx: &mut Context<String, u64>| cx.emit(key(record), 1));
    let sum = reduce_fn(|key: &String, counts: &mut Values<String, u64>, cx: &mut Context<String, u64>| {
        cx.emit(key, counts.fold(0, |sum, count| sum + count)?)
    });
    Job::map(one).combine(|sum, count| *sum += count).reduce(sum).build()
}

/// Every score needs the number of documents. So words are dealt into shards, and each shard gets a copy.
const SHARDS: u64 = 1024;

/// A shard, and a word. The empty word comes first, and a word's facts come in the order of the inputs.
type JoinKey = (u64, String);

#[derive(Serialize, Deserialize)]
enum Fact {
    AllDocuments(u64),
    DocumentsWithWord(u64),
    Share(String, f64),
}

fn key_of(word: &str) -> (u64, &str) {
    (xxh3_64(word.as_bytes()) % SHARDS, word)
}

fn tag_total(total: &Total, cx: &mut Context<JoinKey, Fact>) -> Result<()> {
    (0..SHARDS).try_for_each(|shard| cx.emit((shard, ""), Fact::AllDocuments(total.value)))
}

fn tag_rarity(rarity: &Rarity, cx: &mut Context<JoinKey, Fact>) -> Result<()> {
    cx.emit(key_of(&rarity.word), Fact::DocumentsWithWord(rarity.documents))
}

fn tag_posting(posting: &Posting, cx: &mut Context<JoinKey, Fact>) -> Result<()> {
    cx.emit(key_of(&posting.word), Fact::Share(posting.document.clone(), posting.share))
}

fn score(
    _: &JoinKey,
    facts: &mut Values<JoinKey, Fact>,
    cx: &mut Context<(String, String), f64>,
) -> Result<()> {
    let (mut all, mut weight) = (0.0, 0.0);
    while let Some(((_, word), fact)) = facts.next_with_key()? {
        match fact {
            Fact::AllDocuments(count) => all = *count as f64,
            Fact::DocumentsWithWord(count) => weight = (all / *count as f64).ln(),
            Fact::Share(document, share) => cx.emit((word, document), share * weight)?,
        }
    }
    Ok(())
}

fn job(params: &Params) -> Result<Job> {
    Ok(match params.get("step") {
        Some("postings") => Job::map(map_fn(postings)).map_only().build(),
        Some("documents") => count_by(|_: &serde::de::IgnoredAny| "documents"),
        Some("rarity") => count_by(|posting: &Posting| &posting.word),
        Some("scores") => Job::with_named_mappers()
            .mapper("documents", map_fn(tag_total))
            .mapper("rarity", map_fn(tag_rarity))
            .mapper("postings", map_fn(tag_posting))
            .group_by_first()
            .reduce(reduce_fn(score))
            .build(),
        _ => return Err(Error::permanent("this program is run by examples/tf-idf/job.toml")),
    })
}

fn main() -> ExitCode {
    serve(job)
}
