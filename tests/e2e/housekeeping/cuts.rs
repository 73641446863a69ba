//! Kills a `delete` at each of its writes in turn.

use std::sync::{Arc, Mutex};

use super::*;
use crate::s3::faults::{self, Fault};

/// `delete_until_cut` says whether the command had a write of that number.
fn cut_at_every_write(sandbox: &Sandbox, delete_until_cut: impl Fn(Cmd, usize) -> bool) {
    for write in 0.. {
        let output = format!("out{write}");
        let job = failed_job(sandbox, "run", &output);
        if !delete_until_cut(sandbox.jetmill(format!("delete {job}")), write) {
            return assert!(write > 5, "the deletion was never cut");
        }
        listed_jobs(sandbox);
        let status = sandbox.jetmill(format!("status {job}")).run();
        assert!(status.status.success() || status.stderr.contains("there is no job"), "{status}");

        if write % 2 == 0 {
            sandbox.jetmill("gc").succeeds();
        } else {
            let again = sandbox.jetmill(format!("delete {}", &job[..8])).run();
            assert!(again.status.success() || again.stderr.contains("there is no job"), "{again}");
        }
        if listed_jobs(sandbox).contains(&job) {
            // The cut came before the seal, so the job must be whole.
            sandbox.write("mended", "");
            sandbox.jetmill(format!("resume {job}")).succeeds();
            std::fs::remove_file(sandbox.path("mended")).unwrap();
            sandbox.jetmill(format!("delete {job}")).succeeds();
        }
        assert_deleted(sandbox, &job);
        assert_eq!(sandbox.files(format!("{}/_jetmill", sandbox.url(&output))), [""; 0], "cut at {write}");
    }
}

#[test]
fn a_deletion_on_disk_that_is_cut_off_is_finished() {
    let sandbox = Sandbox::new();
    let compile = sandbox.command("cc").line("-shared -fPIC -o cut.so");
    compile.arg(repository("tests/e2e/commit/cut.c")).arg("-ldl").succeeds();
    cut_at_every_write(&sandbox, |delete, write| {
        let cut =
            [("CUT_AT", write.to_string()), ("CUT_WHEN", "After".into()), ("CUT_FROM_START", "1".into())];
        delete.envs(cut).env("LD_PRELOAD", sandbox.path("cut.so")).run().status.code().is_none()
    });
}

#[test]
fn a_deletion_in_a_bucket_that_is_cut_off_is_finished() {
    let sandbox = Sandbox::on(Backend::Minio);
    cut_at_every_write(&sandbox, |delete, write| {
        // How many writes have come, and how many requests MinIO is working on.
        let counts = Arc::new(Mutex::new((0, 0)));
        let (choosing, serving) = (counts.clone(), counts.clone());
        let choose = move |head: &str| {
            let mut counts = choosing.lock().unwrap();
            counts.0 += usize::from(!head.starts_with("get ") && !head.starts_with("head "));
            counts.1 += usize::from(counts.0 <= write);
            if counts.0 <= write { Fault::None } else { Fault::Stall }
        };
        let served = move |fault| serving.lock().unwrap().1 -= usize::from(fault != Fault::Stall);
        let endpoint = faults::watched_proxy(sandbox.minio().port, choose, served);
        let mut delete = delete.env("AWS_ENDPOINT_URL", endpoint).spawn();
        let is_cut = || matches!(*counts.lock().unwrap(), (writes, 0) if writes > write);
        wait_until("the cut, or the end", || is_cut() || !delete.is_running());
        delete.kill();
        is_cut()
    });
    assert_eq!(sandbox.minio().open_uploads(), 0);
}
