//! mrjob's own example jobs, from the installed package, give what its local runner gives.

use crate::harness::*;

const ON_JETMILL: &str = "-r hadoop --hadoop-bin 'jetmill hadoop' --hadoop-streaming-jar x.jar";

/// Runs an example on the package's own documents.
fn example_job(sandbox: &Sandbox, job: &str, runner: &str) -> Cmd {
    let find = "import mrjob.examples as package; print(package.__path__[0], end='')";
    let examples = sandbox.command("python3").args(["-c", find]).succeeds().stdout;
    let documents = sandbox.files(format!("{examples}/docs-to-classify"));
    // A few are enough, and each costs a start of Python in both runners.
    let documents = documents.iter().step_by(6).map(|name| format!("{examples}/docs-to-classify/{name}"));
    sandbox
        .command("python3")
        .line(format!("{examples}/{job} --no-conf --no-bootstrap-mrjob {runner}"))
        // mr_text_classifier.py prints in the order of a set.
        .line("--cmdenv PYTHONHASHSEED=0")
        .args(documents)
}

#[track_caller]
fn agrees(sandbox: &Sandbox, job: &str) -> Finished {
    let sorted = |finished: &Finished| {
        // Hadoop adds a tab to a line that has none, and the local runner does not.
        let lines = finished.stdout.lines().map(|line| line.strip_suffix('\t').unwrap_or(line));
        let mut lines: Vec<_> = lines.map(str::to_owned).collect();
        lines.sort();
        lines
    };
    let expected = sorted(&example_job(sandbox, job, "-r local --num-cores 1").succeeds());
    let found = example_job(sandbox, job, ON_JETMILL).succeeds();
    assert!(!expected.is_empty(), "{job} printed nothing");
    assert_eq!(sorted(&found), expected, "{job}");
    found
}

#[test]
fn counting_jobs_agree() {
    let sandbox = Sandbox::new();
    for job in ["mr_wc.py", "mr_word_freq_count.py", "mr_count_lines_right.py"] {
        agrees(&sandbox, job);
    }
}

#[test]
fn jobs_with_filters_agree() {
    let sandbox = Sandbox::new();
    agrees(&sandbox, "mr_grep.py -e the");
    agrees(&sandbox, "mr_log_sampler.py --sample-size 100000");
    agrees(&sandbox, "mr_words_containing_u_freq_count.py");
}

#[test]
fn a_job_with_sorted_values_agrees() {
    agrees(&Sandbox::new(), "mr_next_word_stats.py");
}

#[test]
fn a_job_that_fetches_whole_files_agrees() {
    agrees(&Sandbox::new(), "mr_text_classifier.py");
}

#[test]
fn a_job_with_steps_and_files_agrees_on_a_cluster_and_shows_counters() {
    let finished = agrees(&Cluster::start(Backend::Minio, 1), "mr_most_used_word.py");
    finished.says("map 100% reduce 100%").says("Counters: ").says("Map input records=");
}

#[test]
fn a_job_sees_its_input_file_and_shows_its_own_counters() {
    let sandbox = Sandbox::new();
    sandbox.write("lines.txt", "a\nb\n");
    let job = "from mrjob.examples.mr_count_lines_by_file import MRCountLinesByFile\n\
               class Job(MRCountLinesByFile):\n \
               def mapper_final(self): self.increment_counter('Files', 'Read in full', 7)\n\
               if __name__ == '__main__': Job.run()\n";
    sandbox.write("job.py", job);
    let finished =
        sandbox.command("python3").line(format!("job.py --no-conf {ON_JETMILL} lines.txt")).succeeds();
    finished.prints("/lines.txt\"\t2\n").says("\tFiles\n\t\tRead in full=7");
}

#[test]
fn a_failure_shows_its_cause() {
    let failed = example_job(&Sandbox::new(), "mr_boom.py", ON_JETMILL).exits(1);
    let cause = failed.stderr.split("Probable cause of failure").nth(1);
    assert!(cause.is_some_and(|cause| cause.contains("Exception: BOOM")), "{failed}");
}
