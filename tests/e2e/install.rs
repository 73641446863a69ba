//! Installing jetmill, and depending on its job library, as the docs say to.
//!
//! These use the dev profile and share the workspace's build directory, which saves many minutes. So the two
//! installations fetch, resolve and install, but find their crates already compiled. The new crate is built.

use std::fs;
use std::path::Path;

use crate::harness::*;

/// A repository that holds the working tree as it is now.
fn git_url() -> String {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("jetmill.git");
    let _ = fs::remove_dir_all(&directory);
    let git =
        |line| Cmd::new("git").env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_DIR", &directory).line(line);
    git("init --quiet --bare").succeeds();
    // With a fixed date, the same source is the same commit, and cargo does not build it again.
    let date = "2000-01-01T00:00:00Z";
    for line in
        ["add --all", "-c user.name=test -c user.email=test@example.com commit --quiet --message tree"]
    {
        let command = git(line).env("GIT_WORK_TREE", repository("")).current_dir(repository(""));
        command.envs([("GIT_AUTHOR_DATE", date), ("GIT_COMMITTER_DATE", date)]).succeeds();
    }
    format!("file://{}", directory.display())
}

fn install_and_count(source: &[&str]) {
    let sandbox = Sandbox::new();
    cargo(&sandbox, "install --locked --debug --root installed").args(source).succeeds();
    assert_eq!(sandbox.files("installed/bin"), ["jetmill"]);

    let text = fs::read_to_string(repository("samples/mill.txt")).unwrap();
    sandbox.write("mill.txt", &text);
    let jetmill = sandbox.command(sandbox.path("installed/bin/jetmill"));
    let job = jetmill.line("run wordcount-by-case --input mill.txt --output counts");
    job.env_remove("JETMILL_STORE").env("PATH", "/usr/bin:/bin").succeeds();
    assert_eq!(sandbox.output("counts").sorted_lines(), word_counts(&text));
}

#[test]
#[ignore = "compiles jetmill; scripts/test runs it"]
fn from_a_path() {
    install_and_count(&["--path", repository("").to_str().unwrap()]);
}

#[test]
#[ignore = "compiles jetmill; scripts/test runs it"]
fn from_a_git_url() {
    install_and_count(&["--git", &git_url(), "jetmill"]);
}

#[test]
#[ignore = "compiles the job library; scripts/test runs it"]
fn a_new_crate_follows_the_docs() {
    let docs = fs::read_to_string(repository("docs/how-to/rust-job.md")).unwrap();
    let first_block =
        |language| docs.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0;
    let sandbox = Sandbox::new();
    sandbox.write("Cargo.toml", first_block("toml").replace("https://example.com/jetmill.git", &git_url()));
    sandbox.write("src/main.rs", first_block("rust"));
    // The one step that the docs lack: it keeps the day's releases of other crates out of the result.
    fs::copy(repository("Cargo.lock"), sandbox.path("Cargo.lock")).unwrap();
    cargo(&sandbox, "build").succeeds();

    sandbox.write("in", "to be or not to be\n");
    sandbox.jetmill("run target/debug/my-job --input in --output out").succeeds();
    assert_eq!(sandbox.output("out").text(), "be\t2\nnot\t1\nor\t1\nto\t2\n");
}
