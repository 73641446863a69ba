//! TLS, with certificates made for the test.

use super::{cluster_with, is_refused, runs_a_job};
use crate::harness::*;

/// Holds `NAME.pem` and `NAME.key` for two authorities, and for a server and a client that `ca` has signed.
fn certificates() -> Sandbox {
    let sandbox = Sandbox::new();
    let make = |name: &str, flags: &str| {
        let request = sandbox.command(program("openssl")).line("req -x509 -days 2 -nodes");
        let request = request.line("-newkey ec -pkeyopt ec_paramgen_curve:prime256v1");
        request.line(format!("-subj /CN={name} -keyout {name}.key -out {name}.pem {flags}")).succeeds();
    };
    let signed =
        "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, flags) in [("ca", ""), ("other-ca", ""), ("server", signed), ("client", signed)] {
        make(name, flags);
    }
    sandbox
}

fn server(files: &Sandbox, verify: bool) -> Cluster {
    let [certificate, key, ca] = ["server.pem", "server.key", "ca.pem"].map(|name| files.path(name));
    cluster_with(&format!(
        "tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {ca:?}, verify: {verify} }}"
    ))
}

#[test]
fn the_server_is_verified() {
    let files = certificates();
    let mut cluster = server(&files, false);
    is_refused(&cluster, "ca-file", "PRIVATE KEY");
    cluster.set_env("JETMILL_NATS_CA_FILE", files.path("other-ca.pem"));
    is_refused(&cluster, "invalid peer certificate", "PRIVATE KEY");
    cluster.set_env("JETMILL_NATS_CA_FILE", files.path("ca.pem"));
    runs_a_job(&mut cluster, &[]);

    let port = cluster.nats[0].port;
    cluster.set_env("JETMILL_NATS", format!("tls://localhost:{port}"));
    is_refused(&cluster, "not valid for \"localhost\"", "PRIVATE KEY");
}

#[test]
fn a_client_certificate_is_presented() {
    let files = certificates();
    let mut cluster = server(&files, true);
    cluster.set_env("JETMILL_NATS_CA_FILE", files.path("ca.pem"));
    is_refused(&cluster, "TLS with NATS", "PRIVATE KEY");
    cluster.set_env("JETMILL_NATS_CERT_FILE", files.path("client.pem"));
    is_refused(&cluster, "needs both cert-file and key-file", "PRIVATE KEY");
    cluster.set_env("JETMILL_NATS_KEY_FILE", files.path("client.key"));
    runs_a_job(&mut cluster, &["PRIVATE KEY"]);
}

#[test]
fn tls_that_was_asked_for_is_never_given_up() {
    let mut cluster = Cluster::new(Backend::Disk);
    let port = cluster.nats[0].port;
    cluster.set_env("JETMILL_NATS", format!("tls://127.0.0.1:{port}"));
    is_refused(&cluster, "does not offer it", "PRIVATE KEY");
}
