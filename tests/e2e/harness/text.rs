//! Input to count, and what the counts should be.

use std::collections::BTreeMap;

/// At least `size` bytes in lines of ten words, of which a few are common and many rare.
pub fn random_text(seed: u64, size: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text = String::new();
    while text.len() < size {
        let words = [(); 10].map(|()| format!("w{}", 50_000f64.powf(random.f64()) as u32));
        text += &words.join(" ");
        text.push('\n');
    }
    text
}

/// What `wordcount` makes of `text`, as `Output::sorted_lines` gives it.
pub fn word_counts(text: &str) -> Vec<String> {
    let mut counts = BTreeMap::<_, u64>::new();
    for word in text.split_ascii_whitespace() {
        *counts.entry(word).or_default() += 1;
    }
    counts.iter().map(|(word, count)| format!("{word}\t{count}")).collect()
}
