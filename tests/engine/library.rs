//! The library, as a user's test would call it.

use crate::bed::Bed;
use k8s_openapi::api::core::v1::Node;

const NAME: &str = "KINDLAB_TEST_LAB";

#[test]
#[ignore = "needs an engine"]
fn a_temporary_lab_gives_a_client_and_goes_after_a_panic() {
    // The library reads its engine from the environment, so it gets a process of its own inside the bed.
    if std::env::var_os(NAME).is_some() {
        return a_users_test();
    }
    let bed = Bed::new();
    let test = "library::a_temporary_lab_gives_a_client_and_goes_after_a_panic";
    let line =
        format!("env {NAME}=1 {} --ignored --exact --nocapture {test}", std::env::current_exe().unwrap().display());
    bed.lab("clusters: [{}]").run(&line).exits(101, &["the lab has 1 node"]);
    assert!(bed.containers().is_empty() && !bed.path("kubeconfig").exists());
    assert_eq!(bed.ok(&format!("docker network ls --quiet --filter name={}", bed.name)), "");
}

#[tokio::main(flavor = "current_thread")]
async fn a_users_test() {
    let lab = kindlab::TemporaryLab::up(kindlab::Input::file("kindlab.yaml").unwrap()).await.unwrap();
    let nodes = kube::Api::<Node>::all(lab.client(None).await.unwrap());
    panic!("the lab has {} node", nodes.list(&Default::default()).await.unwrap().items.len());
}
