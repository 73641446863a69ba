//! Each way to log in, right and wrong.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::{cluster_with, is_refused, runs_a_job};
use crate::harness::*;

#[test]
fn user_and_password() {
    let mut cluster = cluster_with(r#"authorization { user: me, password: "right,p@ss" }"#);
    is_refused(&cluster, "wants authentication", "p@ss");
    cluster.set_env("JETMILL_NATS_USER", "me");
    is_refused(&cluster, "no password", "p@ss");
    cluster.set_env("JETMILL_NATS_PASSWORD", "wrong-p@ss");
    is_refused(&cluster, "refused the password of the user `me`", "p@ss");
    cluster.set_env("JETMILL_NATS_PASSWORD", "right,p@ss");
    runs_a_job(&mut cluster, &["p@ss"]);
}

#[test]
fn a_password_in_the_url() {
    let mut cluster = cluster_with(r#"authorization { user: me, password: "right,p@ss" }"#);
    let port = cluster.nats[0].port;
    cluster.set_env("JETMILL_NATS", format!("nats://me:wrong-p@ss@127.0.0.1:{port}"));
    is_refused(&cluster, "refused the password", "p@ss");
    cluster.set_env("JETMILL_NATS", format!("nats://me:right%2Cp@ss@127.0.0.1:{port}"));
    runs_a_job(&mut cluster, &["p@ss"]);
}

#[test]
fn token() {
    let mut cluster = cluster_with("authorization { token: right-t0ken }");
    cluster.set_env("JETMILL_NATS_TOKEN", "wrong-t0ken");
    is_refused(&cluster, "refused the token", "t0ken");
    cluster.set_env("JETMILL_NATS_TOKEN", "right-t0ken");
    runs_a_job(&mut cluster, &["t0ken"]);
}

#[test]
fn a_changed_token_ends_every_daemon() {
    let mut cluster = cluster_with("authorization { token: old-t0ken }");
    cluster.set_env("JETMILL_NATS_TOKEN", "old-t0ken");
    cluster.add_coordinator();
    cluster.add_worker("--slots 1");
    cluster.wait_for_workers(1);
    let mut dashboard = cluster.jetmill("dashboard --http 127.0.0.1:0").spawn();
    dashboard.http_address();
    cluster.nats[0].reconfigure("old-t0ken", "new-t0ken");
    for daemon in cluster.coordinators.iter_mut().chain(&mut cluster.workers).chain([&mut dashboard]) {
        assert!(!daemon.wait().says("refused the token").status.success());
    }
}

#[test]
fn nkey() {
    let (right, wrong) = (KeyPair::new_user(), KeyPair::new_user().seed().unwrap());
    let mut cluster =
        cluster_with(&format!("authorization {{ users: [{{ nkey: {} }}] }}", right.public_key()));
    cluster.set_env("JETMILL_NATS_NKEY_FILE", "user.nk");
    is_refused(&cluster, "cannot read the NATS nkey-file", &wrong);
    cluster.write("user.nk", &wrong);
    is_refused(&cluster, "refused the NKey in", &wrong);
    cluster.write("user.nk", &wrong[..30]);
    is_refused(&cluster, "does not hold a valid seed", &wrong[..30]);
    let seed = right.seed().unwrap();
    cluster.write("user.nk", format!("{seed}\r\n{}\r\n", right.public_key()));
    runs_a_job(&mut cluster, &[&seed]);
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value) -> String {
    nats["version"] = 2.into();
    let header = json!({"typ": "JWT", "alg": "ed25519-nkey"});
    let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats});
    let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

fn credentials(account: &KeyPair, user: &KeyPair) -> String {
    let jwt = jwt(account, user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}));
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    block("NATS USER JWT", jwt) + &block("USER NKEY SEED", user.seed().unwrap())
}

#[test]
fn credentials_file() {
    let (operator, system, account) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account());
    let limits = json!({
        "subs": -1, "data": -1, "payload": -1, "conn": -1, "wildcards": true,
        "disk_storage": -1, "streams": -1, "consumer": -1,
    });
    let mut cluster = cluster_with(&format!(
        "operator: {}\nsystem_account: {system_key}\nresolver: MEMORY\n\
         resolver_preload {{\n{system_key}: {}\n{}: {}\n}}\n",
        jwt(&operator, &operator, json!({"type": "operator"})),
        jwt(&operator, &system, json!({"type": "account"})),
        account.public_key(),
        jwt(&operator, &account, json!({"type": "account", "limits": limits})),
        system_key = system.public_key(),
    ));
    let user = KeyPair::new_user();
    let seed = user.seed().unwrap();
    cluster.set_env("JETMILL_NATS_CREDENTIALS_FILE", "user.creds");
    cluster.write("user.creds", &seed);
    is_refused(&cluster, "not a NATS credentials file", &seed);
    cluster.write("user.creds", credentials(&KeyPair::new_account(), &user));
    is_refused(&cluster, "refused the credentials in", &seed);
    cluster.write("user.creds", credentials(&account, &user));
    runs_a_job(&mut cluster, &[&seed]);
}

#[test]
fn a_user_needs_only_the_documented_subjects() {
    let user = |subjects: &str| {
        let permissions = format!("{{ publish: [{subjects}], subscribe: [{subjects}] }}");
        let mut cluster = cluster_with(&format!(
            "authorization {{ users: [{{ user: me, password: p4ss, permissions: {permissions} }}] }}"
        ));
        cluster.set_env("JETMILL_NATS_USER", "me");
        cluster.set_env("JETMILL_NATS_PASSWORD", "p4ss");
        cluster
    };
    is_refused(&user(r#""_INBOX.>""#), "lacks a permission", "p4ss");
    let documented = r#""jetmill.default.>", "$KV.jetmill_default.>", "$JS.API.>", "$JS.ACK.>", "_INBOX.>""#;
    runs_a_job(&mut user(documented), &["p4ss"]);
}

#[test]
fn a_server_without_jetstream_is_named_as_the_cause() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let mut server = Cmd::new(program("nats-server")).line(format!("--addr 127.0.0.1 --port {port}")).spawn();
    server.wait_for_log("Server is ready");
    let coordinator = sandbox.jetmill(format!("coordinator --http 127.0.0.1:0 --nats 127.0.0.1:{port}"));
    assert!(!coordinator.run().says("start nats-server with --jetstream").status.success());
}
