use std::fs;
use std::io::Write;
use std::path::PathBuf;

use jetmill_protocol::{AttemptId, JobId, Request, StagedFile, TaskId, TaskKind};

use super::*;
use crate::{Journal, RunGuard, StorageError, block_on};

struct Fixture {
    root: tempfile::TempDir,
    store: Store,
}

impl Fixture {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { store: Store::at(root.path().join("store").to_str().unwrap()).unwrap(), root }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("new/out").join(name)
    }

    fn output(&self, job: u64) -> Output {
        Output::new(&self.store, JobId::from_bits(job), self.path("").to_str().unwrap()).unwrap()
    }

    fn locked(&self, job: u64, overwrite: bool) -> Output {
        let output = self.output(job);
        block_on(output.lock(overwrite, None)).unwrap();
        output
    }

    fn publish(&self, output: &Output, files: &[(AttemptId, Vec<StagedFile>)]) -> Result<()> {
        block_on(output.publish(files, &Journal::new(&self.store, output.job)))
    }

    fn commit(&self, job: u64, parts: &[(&str, &str)]) {
        let output = self.locked(job, true);
        self.publish(&output, &stage(&output, parts)).unwrap();
        block_on(output.release(true)).unwrap();
    }

    fn names(&self) -> Vec<String> {
        block_on(self.output(0).directory.children())
            .unwrap()
            .iter()
            .map(|entry| entry.location.name())
            .collect()
    }

    fn refusal(&self, job: u64, overwrite: bool) -> String {
        block_on(self.output(job).lock(overwrite, None)).unwrap_err().to_string()
    }
}

fn stage(output: &Output, parts: &[(&str, &str)]) -> Vec<(AttemptId, Vec<StagedFile>)> {
    let write = |(index, &(name, text)): (u32, &(&str, &str))| {
        let attempt =
            AttemptId { task: TaskId { step: 0, kind: TaskKind::Reduce, index }, epoch: 1, number: 0 };
        let mut writer = output.stage(attempt, 0, name, 0).unwrap();
        writer.write_all(text.as_bytes()).unwrap();
        (attempt, vec![writer.finish(1).unwrap()])
    };
    (0..).zip(parts).map(write).collect()
}

#[test]
fn overwriting_keeps_the_old_output_until_the_commit_and_then_none_of_it() {
    let fixture = Fixture::new();
    fixture.commit(1, &[("part-00000", "old"), ("errors/part-00001", "old")]);
    assert!(fixture.refusal(2, false).contains("already exists"));

    let output = fixture.locked(2, true);
    let files = stage(&output, &[("part-00000", "newer")]);
    assert_eq!(fs::read(fixture.path("part-00000")).unwrap(), b"old");
    fixture.publish(&output, &files).unwrap();
    block_on(output.release(true)).unwrap();

    assert_eq!(fixture.names(), ["_SUCCESS", "part-00000"]);
    let success: SuccessFile = serde_json::from_slice(&fs::read(fixture.path("_SUCCESS")).unwrap()).unwrap();
    assert_eq!(success.parts, [SuccessPart { name: "part-00000".into(), size: 5, records: 1 }]);
}

#[test]
fn files_that_no_job_wrote_are_never_overwritten() {
    let fixture = Fixture::new();
    fixture.commit(1, &[("part-00000", "old")]);
    fs::write(fixture.path("notes.txt"), "mine").unwrap();
    assert!(fixture.refusal(2, true).contains("it holds notes.txt"));
    fs::remove_file(fixture.path("_SUCCESS")).unwrap();
    assert!(fixture.refusal(2, true).contains("no _SUCCESS"));
    assert_eq!(fixture.names(), ["notes.txt", "part-00000"]);
}

#[test]
fn the_parts_of_another_output_are_never_deleted() {
    type Plant = fn(&Fixture);
    let nested: Plant = |fixture| {
        fs::create_dir(fixture.path("other")).unwrap();
        fs::write(fixture.path("other/_SUCCESS"), "").unwrap();
    };
    let linked: Plant = |fixture| {
        fs::create_dir(fixture.path("../elsewhere")).unwrap();
        std::os::unix::fs::symlink("../elsewhere", fixture.path("other")).unwrap();
    };
    for plant in [nested, linked] {
        let fixture = Fixture::new();
        let output = fixture.locked(1, false);
        plant(&fixture);
        fs::write(fixture.path("other/part-00000"), "theirs").unwrap();
        fixture.publish(&output, &stage(&output, &[("part-00000", "ours")])).unwrap();
        block_on(output.release(true)).unwrap();

        assert_eq!(fs::read(fixture.path("other/part-00000")).unwrap(), b"theirs");
        assert!(fixture.refusal(2, true).contains("it holds other/"));
    }
}

#[test]
fn an_attempt_whose_output_was_deleted_says_so() {
    let fixture = Fixture::new();
    let output = fixture.locked(1, false);
    fs::remove_dir_all(fixture.path("")).unwrap();
    let error = output.stage("s0-map-00000-e1-a0".parse().unwrap(), 0, "part-00000", 0).err().unwrap();
    assert!(error.to_string().contains("the output was deleted while the job was running"));
    block_on(output.renew()).unwrap();
    assert!(!fixture.path("").exists());
}

#[test]
fn a_live_job_keeps_others_out_and_a_dead_one_does_not() {
    let fixture = Fixture::new();
    let first = fixture.output(1);
    let guard = RunGuard::take(&fixture.store, first.job).unwrap();
    block_on(first.lock(false, Some(guard.path()))).unwrap();
    let files = stage(&first, &[("part-00000", "first")]);
    assert!(fixture.refusal(2, true).contains("being written by job 000000000001"));

    drop(guard);
    fixture.locked(2, false);
    assert!(fixture.publish(&first, &files).unwrap_err().to_string().contains("no longer locked"));
}

#[test]
fn a_job_that_wrote_nothing_leaves_nothing() {
    let fixture = Fixture::new();
    block_on(fixture.locked(1, false).release(false)).unwrap();
    assert!(!fixture.root.path().join("new").exists());
}

#[test]
fn a_commit_cut_off_half_way_is_finished_by_repeating_it() {
    let fixture = Fixture::new();
    let output = fixture.locked(1, false);
    let files = stage(&output, &[("part-00000", "a"), ("part-00001", "b")]);
    fixture.publish(&output, &files[..1]).unwrap();
    fs::remove_file(fixture.path("_SUCCESS")).unwrap();

    fixture.publish(&fixture.locked(1, false), &files).unwrap();
    fixture.publish(&fixture.locked(1, false), &files).unwrap();
    block_on(output.release(true)).unwrap();
    assert_eq!(fixture.names(), ["_SUCCESS", "part-00000", "part-00001"]);
}

#[test]
fn an_old_part_is_not_mistaken_for_a_lost_winner() {
    let fixture = Fixture::new();
    fixture.commit(1, &[("part-00000", "old")]);
    let output = fixture.locked(2, true);
    let files = stage(&output, &[("part-00000", "newer"), ("part-00001", "kept"), ("part-00002", "lost")]);
    let lost = [files[0].0, files[2].0];
    lost.iter().for_each(|&attempt| block_on(output.discard(attempt)).unwrap());
    assert!(
        matches!(fixture.publish(&output, &files), Err(StorageError::StagedFileLost(all)) if all == lost)
    );
    assert!(fixture.path("_SUCCESS").exists());
}

#[test]
fn a_deposed_coordinator_publishes_nothing() {
    let fixture = Fixture::new();
    let output = fixture.locked(1, false);
    let files = stage(&output, &[("part-00000", "a")]);
    block_on(Journal::new(&fixture.store, output.job).append(&Request::Hello)).unwrap();
    assert!(matches!(fixture.publish(&output, &files), Err(StorageError::Fenced)));
    assert_eq!(fixture.names(), ["_jetmill"]);
}

#[test]
fn names_cannot_leave_the_directory() {
    let output = Fixture::new().output(1);
    for name in ["../part-0", "/etc/part-0", "a/../../part-0", "_jetmill/lock-9", "a\0b"] {
        assert!(output.target(name).is_err(), "{name:?}");
    }
}
