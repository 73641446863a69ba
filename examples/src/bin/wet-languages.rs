//! Counts the pages and bytes of each language in Common Crawl's WET files, which `../wet.rs` reads.
//!
//! ```text
//! jetmill run target/release/wet-languages --input 'crawl/*.warc.wet.gz' --output languages
//! ```

use std::process::ExitCode;

use jetmill_examples::wet::{Page, Wet};
use jetmill_mapreduce::{Context, Job, Params, Result, Values, map_fn, reduce_fn, serve};

/// Pages, and bytes of text.
type Size = (u64, u64);

fn measure(page: &Page, cx: &mut Context<String, Size>) -> Result<()> {
    let language = page.languages.split_terminator(',').next().unwrap_or("unknown");
    cx.emit(language, (1, page.text.len() as u64))
}

fn add(total: Size, size: &Size) -> Size {
    (total.0 + size.0, total.1 + size.1)
}

fn total(language: &String, sizes: &mut Values<String, Size>, cx: &mut Context<String, Size>) -> Result<()> {
    cx.emit(language, sizes.fold((0, 0), add)?)
}

fn job(_: &Params) -> Result<Job> {
    let pages = Job::map_from(Wet, map_fn(measure));
    Ok(pages.combine(|total, size| *total = add(*total, &size)).reduce(reduce_fn(total)).build())
}

fn main() -> ExitCode {
    serve(job)
}
