//! An inverted index: each word, with the files that hold it and how often.
//!
//! ```text
//! jetmill run target/release/inverted-index --input books --output index
//! ```

use std::collections::BTreeMap;
use std::process::ExitCode;

use jetmill_mapreduce::{Context, Job, Params, Result, Values, map_fn, reduce_fn, serve};

/// A word, then the name of a file.
type Posting = (String, String);

fn postings(line: &str, cx: &mut Context<Posting, u64>) -> Result<()> {
    let file = cx.input_file().and_then(|url| url.rsplit('/').next()).unwrap_or_default();
    let line = line.to_lowercase();
    let mut words = line.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    words.try_for_each(|word| cx.emit((word, file), 1))
}

fn gather(
    (word, _): &Posting,
    postings: &mut Values<Posting, u64>,
    cx: &mut Context<String, BTreeMap<String, u64>>,
) -> Result<()> {
    let mut files = BTreeMap::new();
    while let Some(((_, file), count)) = postings.next_with_key()? {
        *files.entry(file.clone()).or_default() += count;
    }
    cx.emit(word, files)
}

fn job(_: &Params) -> Result<Job> {
    let counted = Job::map(map_fn(postings)).combine(|sum, count| *sum += count);
    Ok(counted.group_by_first().reduce(reduce_fn(gather)).build())
}

fn main() -> ExitCode {
    serve(job)
}

#[cfg(test)]
mod tests {
    use jetmill_mapreduce::testing::Driver;

    use super::*;

    #[test]
    fn the_mapper_pairs_each_word_with_its_file() {
        let emitted = Driver::new().input_file("/books/emma.txt").map(map_fn(postings), ["Dear, dear!"]);
        assert_eq!(emitted.unwrap(), vec![(("dear".into(), "emma.txt".into()), 1); 2]);
    }

    #[test]
    fn each_word_lists_its_files() {
        let parts = Driver::new().run(job, [("a.txt", "The cat, the hat."), ("b.txt", "A cat")]).unwrap();
        let expected =
            "a\t{\"b.txt\":1}\ncat\t{\"a.txt\":1,\"b.txt\":1}\nhat\t{\"a.txt\":1}\nthe\t{\"a.txt\":2}\n";
        assert_eq!(parts, [expected.into()]);
    }
}
