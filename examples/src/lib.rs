//! What the example jobs in `bin/` share.

pub mod wet;

/// The runs of letters and digits in a text, in lower case.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}
