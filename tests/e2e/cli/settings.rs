//! Which of a flag, a variable and the settings file wins.

use super::*;

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let mut sandbox = Sandbox::new();
    sandbox.remove_env("JETMILL_STORE");
    sandbox.write("in", "line\n");
    sandbox.write("jetmill.toml", "store = 'from-file'\n[worker]\nslots = 1\n");
    sandbox.write("etc/other.toml", "store = 'from-config'\n[worker]\nslots = 2\n");
    let expect = |sandbox: &Sandbox, flags: &str, store: &str, slots: u32| {
        let too_big = sandbox.jetmill(format!("run sort --input in --output out --task-cpus 99 {flags}"));
        too_big.exits(2).says(format!("of memory and {slots} CPU"));
        let job = sandbox.jetmill(format!("run sort --input in --output out --overwrite --json {flags}"));
        let job = job.succeeds().json()["id"].as_str().unwrap().to_owned();
        assert_eq!(sandbox.files(format!("{store}/history")), [job]);
    };
    expect(&sandbox, "", "from-file", 1);
    expect(&sandbox, "--config etc/other.toml", "etc/from-config", 2);
    sandbox.set_env("JETMILL_STORE", "from-variable");
    sandbox.set_env("JETMILL_WORKER_SLOTS", "3");
    expect(&sandbox, "", "from-variable", 3);
    expect(&sandbox, "--store from-flag --slots 4", "from-flag", 4);
}

#[test]
fn mistakes_are_refused_with_their_place() {
    let sandbox = Sandbox::new();
    sandbox.jetmill("jobs --config gone.toml").exits(2).says("gone.toml");
    sandbox.jetmill("jobs").env("JETMILL_WORKER_MEMORY", "lots").exits(2).says("JETMILL_WORKER_MEMORY=lots");
    sandbox.write("jetmill.toml", "[worker]\nslot = 1\n");
    sandbox.jetmill("jobs").exits(2).says("jetmill.toml, line 2: unknown field `slot`");
}
