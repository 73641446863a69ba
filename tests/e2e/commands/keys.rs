//! Keys of several fields: their order, and the reducer that they go to.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{output_of, run, with_input};

fn rows() -> Vec<(String, i32, usize)> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..3_000).map(|row| (format!("user{}", random.u8(..40)), random.i32(-30..300), row)).collect()
}

fn text(rows: &[(String, i32, usize)]) -> String {
    rows.iter().map(|(user, score, row)| format!("{user},{score},{row}\n")).collect()
}

#[test]
fn a_secondary_sort_keeps_each_prefix_in_one_part() {
    let mut rows = rows();
    let sandbox = with_input(text(&rows));
    let keys = "--field-separator , --partition-fields 1 --sort-key 1,1 --sort-key 2,2nr";
    run(&sandbox, keys).line("--map cat --reduce cat --reducers 4 --split-size 10000").succeeds();

    // A stable sort: the rows of equal keys stay in input order.
    rows.sort_by_key(|(user, score, _)| (user.clone(), Reverse(*score)));
    let mut seen = 0;
    for part in sandbox.output("out").parts() {
        let part = str::from_utf8(part).unwrap();
        let users: BTreeSet<_> = part.lines().map(|line| line.split(',').next().unwrap()).collect();
        let expected: Vec<_> = rows.iter().filter(|row| users.contains(row.0.as_str())).cloned().collect();
        assert!(!expected.is_empty());
        assert_eq!(part, text(&expected));
        seen += expected.len();
    }
    assert_eq!(seen, rows.len());
}

#[test]
fn a_total_order_runs_across_the_parts() {
    let mut rows = rows();
    let sandbox = with_input(text(&rows));
    rows.sort_by_key(|row| Reverse(row.2));
    let flags = "--map cat --field-separator , --sort-key 3,3nr --total-order --reducers 3";
    assert_eq!(output_of(&sandbox, flags), text(&rows));
    assert!(sandbox.output("out").parts().iter().all(|part| part.len() > 5_000));
}

#[test]
fn native_reducers_follow_the_key_options() {
    let sandbox = with_input("x;10;1\nx;9;2\nx;10;3\nx;9;2\n");
    let keys = "--field-separator ; --sort-key 2,2n";
    assert_eq!(output_of(&sandbox, &format!("{keys} --reduce sum")), "x;9;4\nx;10;4\n");
    assert_eq!(output_of(&sandbox, &format!("{keys} --reduce distinct")), "x;9;2\nx;10;1\nx;10;3\n");
}
