//! Every rule, against objects in a real API server. No controller runs, so each state is written as its controller would.

use crate::server::Server;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// Where it is created.
    at: String,
    object: Value,
    states: Vec<State>,
}

/// States follow one another, each a merge patch on the last.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct State {
    spec: Option<Value>,
    approval: Option<Value>,
    status: Option<Value>,
    #[serde(default)]
    delete: bool,
    /// The reason for a verdict. With neither, the object is ready.
    waiting: Option<String>,
    failed: Option<String>,
    /// Arguments with which kubectl gives the other answer.
    kubectl: Option<String>,
}

#[derive(Deserialize)]
struct Table {
    definitions: Vec<(String, String, bool)>,
    cases: Vec<Case>,
}

fn definition(group: &str, kind: &str, has_conditions: bool) -> Value {
    let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
    json!({
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [{
            "name": "v1", "served": true, "storage": true, "subresources": if has_conditions { json!({"status": {}}) } else { json!({}) },
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        }]},
    })
}

#[test]
#[ignore = "needs an API server"]
fn every_rule_gives_its_verdicts() {
    let server = Server::start(&[
        "--runtime-config=internal.apiserver.k8s.io/v1alpha1=true",
        "--feature-gates=StorageVersionAPI=true",
    ]);
    let key = rcgen::KeyPair::generate().unwrap();
    let subject = rcgen::CertificateParams::default();
    let encoded = |pem: String| base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pem);
    let text = include_str!("readiness.yaml")
        .replace("REQUEST", &encoded(subject.serialize_request(&key).unwrap().pem().unwrap()));
    let table: Table =
        serde_saphyr::from_str(&text.replace("CERTIFICATE", &encoded(subject.self_signed(&key).unwrap().pem())))
            .unwrap();
    for (group, kind, has_conditions) in &table.definitions {
        server.call(
            "POST",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &definition(group, kind, *has_conditions),
        );
    }
    server.ok("kindlab wait crd --all --count 5");
    std::thread::scope(|scope| {
        for cases in table.cases.chunks(8) {
            scope.spawn(|| cases.iter().for_each(|it| play(&server, it)));
        }
    });
}

fn play(server: &Server, case: &Case) {
    let name = case.object["metadata"]["name"].as_str().unwrap();
    let (path, word) = (format!("{}/{name}", case.at), format!("{}/{name}", case.at.rsplit('/').next().unwrap()));
    server.call("POST", &case.at, &case.object);
    for state in &case.states {
        for (suffix, field, patch) in
            [("", "spec", &state.spec), ("/approval", "status", &state.approval), ("/status", "status", &state.status)]
        {
            patch.as_ref().map(|it| server.call("PATCH", &format!("{path}{suffix}"), &json!({field: it})));
        }
        state.delete.then(|| server.call("DELETE", &path, &json!({})));
        let wait = |timeout: &str| server.run(&format!("kindlab wait {word} --timeout {timeout}"));
        match (&state.waiting, &state.failed) {
            (Some(reason), _) => {
                // Some statuses are the API server's own, and follow by a moment.
                let seen = (0..50).map(|_| wait("0")).find(|it| it.stderr.contains(reason));
                seen.unwrap_or_else(|| wait("0")).exits(1, &[reason]);
                wait("300ms").exits(1, &["timed out"])
            }
            (_, Some(reason)) => wait("20s").exits(1, &[reason]).hides("timed out"),
            _ => wait("20s").exits(0, &[]),
        };
        if let Some(arguments) = &state.kubectl {
            let ran = server.run(&format!("kubectl {arguments} {word} --timeout=2s"));
            // Where kindlab waits, kubectl passes. Where kindlab has its answer, kubectl runs out of time.
            if state.waiting.is_some() {
                ran.exits(0, &[])
            } else {
                ran.exits(1, &["timed out"])
            };
        }
    }
}

#[test]
#[ignore = "needs an API server"]
fn a_hopeless_pod_fails_its_workload_only_if_it_is_of_the_current_revision() {
    let server = Server::start(&[]);
    server.ok("kubectl create deployment web --image=app");
    let progressing =
        json!({"type": "Progressing", "status": "True", "message": "ReplicaSet \"web-new\" is progressing."});
    server.call(
        "PATCH",
        "/apis/apps/v1/namespaces/default/deployments/web/status",
        &json!({"status": {"observedGeneration": 1, "conditions": [progressing]}}),
    );
    let broken_pod = |set: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": set, "controller": true});
        let pod = json!({"metadata": {"name": set, "labels": {"app": "web"}, "ownerReferences": [owner]}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
        let state =
            json!({"name": "app", "state": {"waiting": {"reason": "ErrImagePull", "message": "app: not found"}}});
        server.call("POST", "/api/v1/namespaces/default/pods", &pod);
        server.call(
            "PATCH",
            &format!("/api/v1/namespaces/default/pods/{set}/status"),
            &json!({"status": {"containerStatuses": [state]}}),
        );
    };
    broken_pod("web-old");
    server.run("kindlab wait deploy/web --timeout 1s").exits(1, &["timed out", "0 of 1 pods updated"]);
    broken_pod("web-new");
    server
        .run("kindlab wait deploy web --for=condition=Available --timeout 20s")
        .exits(1, &["pod `web-new`", "not found"])
        .hides("timed out");
}
