//! The pages, as someone with a browser meets them.

use serde_json::json;

use super::browser::Browser;
use crate::harness::*;

const MARKUP: &str = r#"<img src=x onerror="alert(1)"></title><b>&amp;'{{x}}"#;
const NO_COMPLAINTS: [&str; 0] = [];

#[test]
fn a_job_is_followed_live_through_the_loss_of_a_worker() {
    let mut cluster = Cluster::new(Backend::Disk);
    cluster.write("jetmill.toml", "[coordinator]\nbackup-after = '1h'\n");
    let site = format!("http://{}", cluster.add_coordinator().http_address());
    cluster.wait_for_workers(0);
    let mut browser = Browser::start();
    browser.open(&site);
    assert_eq!(browser.texts(".empty h3"), ["No jobs yet", "No workers are connected"]);
    browser.inspect("empty");

    // The job appears with no reload, and what was being typed stays.
    browser.tab_to("#search");
    browser.type_text("onerr");
    let words: String = (0..2_000).map(|word| format!("word{word}\n")).collect();
    cluster.write("in/<b>a.txt", words + &"<i>hot</i>\n".repeat(200_000));
    let gate = Gate::new(&cluster);
    let script = format!(
        "echo 'reporter:status:<b>busy' >&2\necho 'reporter:counter:<b>mine,<i>maps,1' >&2\n\
        echo '<script>alert(2)</script>' >&2\nsh -c {}\n",
        gate.command()
    );
    cluster.write("map.sh", script);
    let submit = "submit --detach --map 'sh map.sh' --file map.sh --reduce 'uniq -c' --reducers 6 \
        --split-size 400KiB --input in --output out --name";
    let job = cluster.jetmill(submit).arg(MARKUP).succeeds().stdout.trim().to_owned();
    browser.sees("#jobs .name", MARKUP);
    browser.sees("#notices", "has 1 task waiting, and no worker");
    assert_eq!(
        browser.eval("[document.activeElement.id, document.activeElement.value]"),
        json!(["search", "onerr"])
    );

    cluster.add_worker("--slots 2");
    cluster.add_worker("--slots 2");
    cluster.wait_for_status(&job, "four maps to run", |status| status["maps"]["running"] == 4);
    browser.navigate(|browser| browser.press("Enter"));
    assert_eq!(browser.eval("location.search"), "?search=onerr");
    assert_eq!(browser.texts("#workers tbody td:nth-child(3)"), ["2 / 2", "2 / 2"]);
    browser.sees(".tiles div", "Backlog2 ");
    browser.sees("#workers .memory", "1 GiB reserved");
    browser.sees("#workers .memory", "MiB used");
    browser.inspect("cluster");

    browser.tab_to("#jobs .name");
    browser.navigate(|browser| browser.press("Enter"));
    assert_eq!(browser.texts("h1"), [MARKUP]);
    assert_eq!(browser.eval("document.title"), format!("{MARKUP} (running) · jetmill"));
    browser.sees("#steps", "4 running");
    browser.sees("#attempts", "<b>busy");

    cluster.workers[0].kill();
    browser.sees(".lane .badge", "lost");
    assert_eq!(browser.texts("#timeline rect.lost").len(), 2);
    browser.inspect("job-running");

    // Rows arrive above the focused one, and it keeps the focus.
    browser.tab_to("#attempts tbody a");
    browser.eval("document.activeElement.scrollIntoView({ block: 'center' })");
    let focused = browser.texts(":focus");
    gate.open();
    browser.sees(".title .badge", "succeeded");
    assert_eq!(browser.texts(":focus"), focused);
    assert_eq!(browser.eval("[scrollY > 0, document.querySelector('#live').hidden]"), json!([true, true]));
    assert_eq!(browser.texts("#timeline rect.retry").len(), 2);
    assert_eq!(browser.texts("#partitions-0 rect").len(), 6);
    browser.sees("#partitions-0 .keys tbody tr:first-child", "<i>hot</i>");
    browser.sees(".finding", "<i>hot</i>");
    browser.sees("#counters", "<i>maps6");
    browser.sees("#settings", "uniq -c");
    browser.inspect("job");

    browser.follow("#timeline rect.retry");
    browser.sees("#work", "<b>a.txt");
    browser.sees("#log pre", "<script>alert(2)</script>");
    assert_eq!(browser.texts("#attempts .badge"), ["lost", "succeeded"]);
    assert!(!browser.texts(".phase").is_empty());
    browser.sees(".facts", "Peak memory");
    browser.inspect("attempt");

    browser.follow("#attempts tbody a");
    assert_eq!(browser.texts(".title .badge"), ["lost"]);
    browser.inspect("attempt-lost");

    browser.follow(".facts a");
    browser.follow("#attempts a[href*='state=lost']");
    assert_eq!(browser.texts("#attempts .badge"), ["lost", "lost"]);
    assert_eq!(browser.complaints, NO_COMPLAINTS);

    // The page says when it has lost touch, and history outlives the coordinator.
    browser.open(&site);
    cluster.coordinators[0].kill();
    browser.sees("#live", "Reconnecting");
    let site = format!("http://{}", cluster.add_coordinator().http_address());
    browser.open(&format!("{site}/jobs/{}", &job[..4]));
    browser.sees(".lane .badge", "lost");
    assert_eq!(browser.texts("#lost-workers tbody tr").len(), 1);
    assert_eq!(browser.texts("h1"), [MARKUP]);
}

#[test]
fn history_explains_a_failure_behind_a_token() {
    let mut sandbox = Sandbox::new();
    sandbox.write("in/a.txt", random_text(1, 40_000));
    sandbox.write("map.sh", "echo '<b>no such column' >&2; exit 3\n");
    let failing =
        "run --map 'sh map.sh' --file map.sh --max-attempts 2 --input in --output bad --name broken";
    sandbox.jetmill(failing).exits(1);
    sandbox.jetmill("run wordcount --input in --output out --split-size 1000 --reducers 3").succeeds();

    sandbox.set_env("JETMILL_HTTP_TOKEN", "open-sesame");
    let mut dashboard = sandbox.jetmill("dashboard --http 127.0.0.1:0").spawn();
    let site = format!("http://anyone:open-sesame@{}", dashboard.http_address());
    let mut browser = Browser::start();
    browser.open(&site);
    assert_eq!(browser.texts("#jobs .name"), ["wordcount", "broken"]);

    // Refreshing works with the browser's stored password.
    sandbox.jetmill("run wordcount --input in --output later --name later").succeeds();
    browser.sees("#jobs .name", "later");

    browser.follow("#jobs tbody tr:nth-child(2) a");
    let first_page = browser.texts("#attempts tbody a");
    browser.follow(".pager [rel=next]");
    browser.sees(".pager", "16–30 of");
    assert!(browser.texts("#attempts tbody a").iter().all(|attempt| !first_page.contains(attempt)));

    browser.follow(".brand");
    browser.follow("#jobs a[href*='state=failed']");
    assert_eq!(browser.texts("#jobs .name"), ["broken"]);
    browser.follow("#jobs .name");
    browser.sees(".notice.error", "<b>no such column");
    browser.sees("#notices", "jetmill resume");
    assert_eq!(browser.texts("#timeline rect.failed").len(), 2);
    browser.inspect("job-failed");

    browser.follow(".notice.error a");
    browser.sees(".notice.error", "status 3");
    assert_eq!(browser.texts("#log pre"), ["<b>no such column"]);
    browser.inspect("attempt-failed");
    assert_eq!(browser.complaints, NO_COMPLAINTS);

    browser.open(&format!("{site}/?search=%22%3E%3Cb%3E"));
    assert_eq!(browser.texts("#jobs h3"), ["No job matches"]);
    assert_eq!(browser.eval("document.querySelector('#search').value"), "\"><b>");
    browser.open(&format!("{site}/jobs/%3Cb%3E"));
    browser.sees(".problem", "No job's id starts with <b>.");
    browser.inspect("not-found");
}
