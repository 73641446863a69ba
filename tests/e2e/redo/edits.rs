//! The cache against random edits: after each, a cached run must equal a fresh one.

use std::collections::BTreeMap;
use std::fs::{self, File};

use fastrand::Rng;

use super::*;

const EDITS: usize = 24;

/// Its output shows every source of data that an edit can touch.
const MAP: &str = r#"BEGIN { getline side < "side.txt"; getline far < ARGV[1]; ARGC = 1 }
{ print $1 "\t" $2 TAG side far ENVIRON["JETMILL_PARAM_P"] ENVIRON["GIVEN"] ENVIRON["INHERITED"] ENVIRON["mapreduce_map_input_file"] }
END { print "reporter:counter:edits,lines," NR > "/dev/stderr" }
"#;

/// Each flag, and the values that it takes. An empty one leaves it out.
const FLAGS: [(&str, &[&str]); 10] = [
    ("--param", &["", "p=1", "p=2"]),
    ("--env", &["", "GIVEN=a", "GIVEN=b"]),
    ("--reducers", &["1", "2", "0"]),
    ("--split-size", &["", "150", "400"]),
    ("--reduce", &["cat", "'sh reduce.sh'", "count"]),
    ("--key-fields", &["", "2"]),
    ("--sort-key", &["", "1,1r"]),
    ("--compress", &["", "gzip"]),
    ("--task-memory", &["", "256MiB"]),
    ("--output-format", &["", "jsonl"]),
];

struct Job {
    sandbox: Sandbox,
    random: Rng,
    flags: BTreeMap<&'static str, &'static str>,
}

impl Job {
    fn text(&mut self) -> String {
        (0..40).map(|_| format!("{} {}\n", self.random.char('a'..='e'), self.random.digit(10))).collect()
    }

    /// Overwrites a file in place, and puts its time of modification back.
    fn rewrite(&self, name: &str, text: &str) {
        let path = self.sandbox.path(name);
        let modified = fs::metadata(&path).and_then(|file| file.modified());
        self.sandbox.write(name, text);
        if let Ok(modified) = modified {
            File::open(path).unwrap().set_modified(modified).unwrap();
        }
    }

    /// Values are few, so that edits often return to a state that the cache has seen.
    fn edit(&mut self, kind: usize) {
        let (word, text) = (self.random.char('x'..='z').to_string(), self.text());
        let files = self.sandbox.files("in");
        let file = format!("in/{}", self.random.choice(&files).unwrap());
        let other = format!("in/{}", self.random.char('a'..='h'));
        match kind {
            0 => self.rewrite(&file, &text),
            1 => self.sandbox.write(other, text),
            2 => fs::rename(self.sandbox.path(file), self.sandbox.path(other)).unwrap(),
            3 if files.len() > 1 => fs::remove_file(self.sandbox.path(file)).unwrap(),
            4 => self.rewrite("map.awk", &MAP.replace("TAG", &format!("\"{word}\""))),
            5 => self.rewrite("side.txt", &word),
            6 => self.rewrite("far.txt", &word),
            7 => self.rewrite("reduce.sh", &format!("sed s/^/{word}/")),
            8 => self.sandbox.set_env("INHERITED", word),
            _ => {
                let (flag, values) = self.random.choice(FLAGS).unwrap();
                self.flags.insert(flag, self.random.choice(values).unwrap());
            }
        }
    }

    /// The counters and the output, and how many maps were reused.
    fn run(&self, extra: &str) -> ((Value, Output), u64) {
        let given = self.flags.iter().filter(|(_, value)| !value.is_empty());
        let flags: String = given.map(|(flag, value)| format!(" {flag} {value}")).collect();
        let run = self.sandbox.jetmill(format!(
            "run --map 'awk -f map.awk {}' --file map.awk --file side.txt --reduce-file reduce.sh \
             --input in --output out --overwrite --max-attempts 1 --json {flags} {extra}",
            self.sandbox.path("far.txt").display()
        ));
        let status = run.succeeds().json();
        ((status["counters"].clone(), self.sandbox.output("out")), status["maps"]["reused"].as_u64().unwrap())
    }
}

fn survives_edits(seed: u64) {
    let flags = [("--reduce", "'sh reduce.sh'"), ("--split-size", "400")].into();
    let mut job = Job { sandbox: Sandbox::new(), random: Rng::with_seed(seed), flags };
    job.sandbox.write("in/a", "a 1\n");
    [1, 1, 1, 1, 4, 5, 6, 7].into_iter().for_each(|kind| job.edit(kind));

    let mut kinds: Vec<_> = (0..EDITS).map(|edit| edit % 16).collect();
    job.random.shuffle(&mut kinds);
    let mut reused = job.run("--cache").1;
    for (step, kind) in kinds.into_iter().enumerate() {
        job.edit(kind);
        let (cached, hits) = job.run("--cache");
        assert_eq!(cached, job.run("").0, "seed {seed}, edit {step}, of kind {kind}, with {:?}", job.flags);
        reused += hits;
    }
    assert!(reused >= 5, "only {reused} maps were reused");
}

#[test]
fn no_edit_leads_to_a_stale_hit() {
    (1..=2).for_each(survives_edits);
}
