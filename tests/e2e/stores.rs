//! What earlier versions stored still opens.
//!
//! Each folder of `tests/stores` is a store, less its work area, after two runs on the line `b a b`: a
//! `wordcount` with `--cache`, and a mapper that fails twice. Add one when a format changes, and edit none.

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
        let [broken, counted] = [0, 1].map(|index| jobs["jobs"][index]["id"].as_str().unwrap());

        let statuses = [broken, counted].map(|job| sandbox.status(job));
        assert_eq!((&statuses[0]["state"], &statuses[0]["maps"]["failed"]), (&"failed".into(), &2.into()));
        assert_eq!(statuses[1]["counters"]["jetmill"]["map_output_records"], 3);
        assert_eq!(statuses[1]["graph"][0]["records_out"], 2);
        for unmeasured in ["usage", "suggested_task_memory", "submitter"] {
            assert!(statuses[1][unmeasured].is_null(), "{unmeasured}");
        }
        sandbox.jetmill(format!("logs {broken}")).succeeds().prints("no good");
        assert_eq!(sandbox.jetmill("cache list --json").succeeds().json()["entries"], 2);

        // Without the summaries, the specs and journals must tell the same.
        fs::remove_dir_all(format!("{}/history", sandbox.store())).unwrap();
        assert_eq!([broken, counted].map(|job| sandbox.status(job)), statuses);
    }
}
