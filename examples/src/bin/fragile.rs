//! A word count that breaks on cue, for trying `jetmill debug` and `--skip-bad-records`.
//!
//! The mapper breaks at the words `ERROR`, `PANIC`, `ABORT` and `EXIT`, each in its own way, and the reducer at
//! the word `UNLUCKY`. The word `WHERE` is counted as the number of the map that read it.

use std::process::{self, ExitCode};

use jetmill_mapreduce::{Context, Error, Job, Result, Values, map_fn, reduce_fn, serve};

fn words(line: &str, cx: &mut Context<String, u64>) -> Result<()> {
    cx.count("fragile", "lines", 1);
    line.split_whitespace().try_for_each(|word| match word {
        "ERROR" => Err(Error::new("the line says ERROR")),
        "PANIC" => panic!("the line says PANIC"),
        "ABORT" => process::abort(),
        "EXIT" => process::exit(0),
        "WHERE" => cx.emit(format!("map-{}", cx.task_index()), 1),
        word => cx.emit(word, 1),
    })
}

fn sum(word: &String, counts: &mut Values<String, u64>, cx: &mut Context<String, u64>) -> Result<()> {
    assert!(word != "UNLUCKY", "the word is unlucky");
    cx.emit(word, counts.fold(0, |sum, count| sum + count)?)
}

fn main() -> ExitCode {
    serve(|_| Ok(Job::map(map_fn(words)).combine(|sum, count| *sum += count).reduce(reduce_fn(sum)).build()))
}
