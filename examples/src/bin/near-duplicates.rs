//! The two steps of `examples/near-duplicates/job.toml`.
//!
//! A document's signature holds, for each of many hash functions, the least hash of its runs of words. Two
//! signatures agree in about the share of places that the documents share runs. Documents meet in a reducer
//! only if a whole band of their signatures agrees, so most pairs are never compared.

use std::process::ExitCode;

use jetmill_examples::words;
use jetmill_mapreduce::{Bytes, Context, Error, Job, Params, Result, Values, map_fn, reduce_fn, serve};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const WORDS_IN_A_RUN: usize = 5;

/// Two documents that are 75% alike meet with a chance of 1 - (1 - 0.75^5)^24, or 99.8%.
const BANDS: usize = 24;
const PLACES_IN_A_BAND: usize = 5;

/// Boilerplate can put millions of documents in one bucket. Each is compared with only this many.
const MAX_ORIGINALS: usize = 200;

type Signature = Vec<u32>;

/// The hash of a band, then a document's id.
type Bucket = (u64, String);

#[derive(Deserialize)]
struct Document {
    id: String,
    text: String,
}

#[derive(Serialize, Deserialize)]
struct Repeat {
    id: String,
    repeats: String,
}

fn fingerprint(seed: u64, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u64 {
    parts.into_iter().fold(seed, |hash, part| xxh3_64_with_seed(part.as_ref(), hash))
}

fn sign(document: &Document, cx: &mut Context<Bucket, Signature>) -> Result<()> {
    let words: Vec<_> = words(&document.text).collect();
    if words.is_empty() {
        return Ok(());
    }
    let runs = words.windows(WORDS_IN_A_RUN.min(words.len()));
    let runs: Vec<_> = runs.map(|run| fingerprint(0, run).to_le_bytes()).collect();
    let least = |seed| runs.iter().map(|run| xxh3_64_with_seed(run, seed) as u32).fold(u32::MAX, u32::min);
    let signature: Signature = (0..(BANDS * PLACES_IN_A_BAND) as u64).map(least).collect();
    for (number, band) in (0..).zip(signature.chunks(PLACES_IN_A_BAND)) {
        let bucket = fingerprint(number, band.iter().map(|hash| hash.to_le_bytes()));
        cx.emit((bucket, &document.id), &signature)?;
    }
    Ok(())
}

fn compare(
    bucket: &mut Values<Bucket, Signature>,
    similarity: f64,
    cx: &mut Context<(), Repeat>,
) -> Result<()> {
    let mut originals: Vec<(String, Signature)> = Vec::new();
    while let Some(((_, id), signature)) = bucket.next_with_key()? {
        let agreed = |other: &Signature| signature.iter().zip(other).filter(|(a, b)| a == b).count() as f64;
        match originals.iter().find(|(_, other)| agreed(other) >= similarity * signature.len() as f64) {
            Some((original, _)) => cx.emit((), Repeat { id: id.clone(), repeats: original.clone() })?,
            None if originals.len() < MAX_ORIGINALS => originals.push((id.clone(), signature.clone())),
            None => cx.count("near-duplicates", "in_full_buckets", 1),
        }
    }
    Ok(())
}

/// What is known of one id. Values come in the order of the inputs, so the document comes last.
#[derive(Serialize, Deserialize)]
enum Fact {
    Repeats(String),
    Document(Bytes),
}

fn tag_repeat(repeat: &Repeat, cx: &mut Context<String, Fact>) -> Result<()> {
    cx.emit(&repeat.id, Fact::Repeats(repeat.repeats.clone()))
}

/// Takes the line itself, so that the members it does not know are kept.
fn tag_document(line: &[u8], cx: &mut Context<String, Fact>) -> Result<()> {
    let document: Document = serde_json::from_slice(line).map_err(Error::permanent)?;
    cx.emit(document.id, Fact::Document(line.into()))
}

fn keep_or_drop(id: &str, facts: &mut Values<String, Fact>, cx: &mut Context<(), ()>) -> Result<()> {
    let mut original: Option<String> = None;
    while let Some(fact) = facts.next()? {
        match (fact, &original) {
            (Fact::Repeats(other), Some(least)) if least <= other => {}
            (Fact::Repeats(other), _) => original = Some(other.clone()),
            (Fact::Document(line), None) => cx.emit_to("kept", line, ())?,
            (Fact::Document(_), Some(original)) => {
                cx.emit_to("dropped", (), Repeat { id: id.to_owned(), repeats: original.clone() })?;
            }
        }
    }
    Ok(())
}

fn job(params: &Params) -> Result<Job> {
    Ok(match params.get("step") {
        Some("find") => {
            let similarity = params.require("similarity")?;
            if !(0.0..=1.0).contains(&similarity) {
                return Err(Error::permanent("the parameter `similarity` must be from 0 to 1"));
            }
            let compare = reduce_fn(move |_, bucket, cx| compare(bucket, similarity, cx));
            Job::map(map_fn(sign)).group_by_first().reduce(compare).build()
        }
        Some("drop") => Job::with_named_mappers()
            .mapper("repeats", map_fn(tag_repeat))
            .mapper("documents", map_fn(tag_document))
            .reduce(reduce_fn(|id: &String, facts, cx| keep_or_drop(id, facts, cx)))
            .build(),
        _ => return Err(Error::permanent("this program is run by examples/near-duplicates/job.toml")),
    })
}

fn main() -> ExitCode {
    serve(job)
}
