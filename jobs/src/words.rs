//! Finding words: runs of bytes other than ASCII whitespace.
//!
//! A loop over bytes mispredicts a branch at the end of nearly every word. This classifies 64 bytes at
//! a time without branching, and then walks the edges in the resulting mask.

const BLOCK: usize = 64;

#[inline]
pub(crate) fn for_each_word<E>(text: &[u8], mut each: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
    // The start of a word that runs on from earlier blocks.
    let mut unfinished = None;
    // A last block that is empty, or padded with spaces, ends the last word.
    for base in (0..=text.len()).step_by(BLOCK) {
        let letters = letter_mask(&text[base..]);
        let after_letter = letters << 1 | u64::from(unfinished.is_some());
        let (mut starts, mut ends) = (letters & !after_letter, !letters & after_letter);
        while ends != 0 {
            let start = unfinished.take().unwrap_or_else(|| base + pop_lowest(&mut starts));
            each(&text[start..base + pop_lowest(&mut ends)])?;
        }
        if starts != 0 {
            unfinished = Some(base + pop_lowest(&mut starts));
        }
    }
    Ok(())
}

#[inline]
fn pop_lowest(bits: &mut u64) -> usize {
    let lowest = bits.trailing_zeros();
    *bits &= *bits - 1;
    lowest as usize
}

/// A bit for each of the first 64 bytes that is not whitespace.
#[inline]
fn letter_mask(text: &[u8]) -> u64 {
    let block = text.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [b' '; BLOCK];
        padded[..text.len()].copy_from_slice(text);
        padded
    });
    // Tab, line feed, vertical tab, form feed and carriage return are adjacent.
    let flags = block.map(|byte| u8::from(byte != b' ' && !(b'\t'..=b'\r').contains(&byte)));
    // The multiplication gathers the low bits of eight bytes into the top one.
    let gather = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |mask, flags| mask << 8 | gather(flags))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_those_of_a_plain_split() {
        let spaces = b" \t\n\x0B\x0C\r";
        for (word_len, gap) in (1..=130).flat_map(|len| [(len, 1), (len, 2), (len, 70)]) {
            let letters = (0..=u8::MAX).filter(|byte| !spaces.contains(byte)).cycle();
            let byte = |(at, letter)| if at % (word_len + gap) < word_len { letter } else { spaces[at % 6] };
            let text: Vec<u8> = letters.enumerate().map(byte).take(300).collect();
            for text in [&text[..], &text[..128], &text[word_len..], &[]] {
                let mut found = Vec::new();
                let Ok(()) = for_each_word::<std::convert::Infallible>(text, |word| {
                    found.push(word.to_vec());
                    Ok(())
                });
                let expected = text.split(|byte| spaces.contains(byte)).filter(|word| !word.is_empty());
                assert_eq!(found, expected.collect::<Vec<_>>(), "words of {word_len}, {gap} apart");
            }
        }
    }
}
