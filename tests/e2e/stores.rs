//! What earlier versions stored still opens.
//!
//! Each folder of `tests/stores` is a store, less its work area, after two runs on the line `b a b`: a
//! `wordcount` with `--cache`, and a mapper that fails twice. Add one when a format changes, and edit none.
//! From `v2` on, two jobs come before those: one that was then deleted, and a loop that ends after its first round.

use std::fs;

use crate::harness::*;

#[test]
fn every_released_store_opens() {
    let entries = fs::read_dir(repository("tests/stores")).unwrap().map(|entry| entry.unwrap().path());
    let stores: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(!stores.is_empty());
    for store in stores {
        let sandbox = Sandbox::new();
        sandbox.command("cp").arg("-rT").arg(&store).arg(sandbox.store()).succeeds();
        let jobs = sandbox.jetmill("jobs --json").succeeds().json();
        let ids: Vec<_> =
            jobs["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap()).collect();
        let read_statuses = || ids.iter().map(|job| sandbox.status(job)).collect::<Vec<_>>();
        let statuses = read_statuses();
        let is_first = store.ends_with("v1");
        if !is_first {
            let rounds = statuses[2]["steps"].as_array().unwrap();
            assert_eq!((ids.len(), rounds.iter().filter(|step| step["skipped"] == true).count()), (3, 2));
        }
        assert_eq!((&statuses[0]["state"], &statuses[0]["maps"]["failed"]), (&"failed".into(), &2.into()));
        assert_eq!(statuses[1]["counters"]["jetmill"]["map_output_records"], 3);
        assert_eq!(statuses[1]["graph"][0]["records_out"], 2);
        for later_field in ["usage", "suggested_task_memory", "submitter"] {
            assert_eq!(statuses[1][later_field].is_null(), is_first, "{later_field}");
        }
        sandbox.jetmill(format!("logs {}", ids[0])).succeeds().prints("no good");
        assert_eq!(sandbox.jetmill("cache list --json").succeeds().json()["entries"], 2);

        // Without the summaries, the specs and journals must tell the same.
        fs::remove_dir_all(format!("{}/history", sandbox.store())).unwrap();
        assert_eq!(read_statuses(), statuses);
    }
}
