//! `wordcount` and `wordcount-by-case`.

use jetmill_mapreduce::{Bytes, Context, Job, JobBuilder, Result, Values, map_fn, reduce_fn};

use crate::words::for_each_word;

pub(crate) fn all() -> Job {
    counting().build()
}

pub(crate) fn by_case() -> Job {
    counting().reducers(2).partition(|word, _| if is_capitalised(word) { 0 } else { 1 }).build()
}

fn counting() -> JobBuilder<Bytes, u64> {
    Job::map(map_fn(emit_words)).combine(|sum, count| *sum += count).reduce(reduce_fn(sum))
}

fn emit_words(line: &[u8], cx: &mut Context<Bytes, u64>) -> Result<()> {
    for_each_word(line, |word| cx.emit(word, 1))
}

fn sum(word: &Bytes, counts: &mut Values<Bytes, u64>, cx: &mut Context<Bytes, u64>) -> Result<()> {
    cx.emit(word, counts.fold(0, |sum, count| sum + count)?)
}

fn is_capitalised(word: &[u8]) -> bool {
    let start = &word[..word.len().min(4)];
    let first = start.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
    // Unicode also calls Roman numerals and circled letters upper-case, but they are not letters.
    first.is_some_and(|first| first.is_uppercase() && !NOT_LETTERS.iter().any(|range| range.contains(&first)))
}

const NOT_LETTERS: [std::ops::RangeInclusive<char>; 3] = ['Ⅰ'..='Ⅿ', 'Ⓐ'..='Ⓩ', '🄰'..='🆉'];

#[cfg(test)]
mod tests {
    use jetmill_mapreduce::Bytes;
    use jetmill_mapreduce::testing::Driver;

    #[test]
    fn words_are_counted_across_files_whatever_their_bytes() {
        let files: [(_, &[u8]); 2] = [("a", b"to be\tor\n\nnot  to be"), ("b", b" be \xFF\r\n")];
        let parts = Driver::new().run(|_| Ok(super::all()), files).unwrap();
        assert_eq!(parts, [Bytes::from(b"be\t3\nnot\t1\nor\t1\nto\t2\n\xFF\t1\n".as_slice())]);
    }

    #[test]
    fn capitalised_words_have_a_part_of_their_own() {
        let parts =
            Driver::new().run(|_| Ok(super::by_case()), [("a", "Émile émile Zoo 3D Ⅳ Zoo Ωmega")]).unwrap();
        assert_eq!(parts, ["Zoo\t2\nÉmile\t1\nΩmega\t1\n".into(), "3D\t1\némile\t1\nⅣ\t1\n".into()]);
    }

    #[test]
    fn counting_by_case_takes_no_other_number_of_reducers() {
        let error = Driver::new().reducers(3).run(|_| Ok(super::by_case()), [("a", "word")]).unwrap_err();
        assert!(error.to_string().contains("needs 2 reducers"), "{error}");
    }
}
