//! The compose cluster on a real Docker engine, and the Kubernetes manifests.

mod compose;
mod images;

use crate::harness::*;

#[test]
fn kubernetes_manifests_fit_the_schemas() {
    let validate = |name| {
        let validator = Cmd::new(program("kubernetes-validate")).arg("--strict");
        validator.arg(repository("deploy/kubernetes").join(name)).succeeds()
    };
    validate("settings.yaml").prints("passed for resource configmap/jetmill");
    validate("worker.yaml").prints("passed for resource deployment/jetmill-worker");
    validate("coordinator.yaml")
        .prints("passed for resource deployment/jetmill-coordinator")
        .prints("passed for resource service/jetmill-dashboard");
    // The validator has no schema for KEDA's kinds, so this shows only that the file parses.
    validate("autoscaler.yaml").prints("ScaledObject");
}
