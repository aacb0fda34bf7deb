use crate::support::{Sandbox, repository, step};

#[test]
#[ignore = "needs an API server and upstream's manifests"]
fn gates_that_need_nodes_are_reported_as_not_run() {
    let report = Sandbox::new().json(&format!("kindlab rehearse -f {}", repository("configs/bgp-bfd.yaml")));
    assert_eq!(step(&report, "configure metallb")["changes"].as_array().unwrap().len(), 4);
    assert_eq!(step(&report, "apply calico's CRDs and roles")["status"], "passed");
    for gate in
        ["nodes are ready", "DNS answers", "metallb's webhook answers", "sessions of tor are up", "pool public answers"]
    {
        assert_eq!(step(&report, gate)["status"], "notRun", "{gate}");
    }
}

#[test]
#[ignore = "needs an API server and upstream's manifests"]
fn every_field_of_the_add_ons_passes_strict_validation() {
    let sandbox = Sandbox::new();
    sandbox.write("kindlab.yaml", include_str!("every-field.yaml"));
    let report = sandbox.json("kindlab rehearse");
    assert_eq!(step(&report, "new: configure metallb")["changes"].as_array().unwrap().len(), 9);
    assert_eq!(step(&report, "six: configure calico")["changes"].as_array().unwrap().len(), 3);
}

#[test]
#[ignore = "needs an API server"]
fn users_objects_go_in_and_their_commands_do_not_run() {
    let sandbox = Sandbox::new();
    let deployment = |field: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: a}}, spec: {{{field}: 1, selector: {{matchLabels: {{a: a}}}}, template: {{metadata: {{labels: {{a: a}}}}, spec: {{containers: [{{name: a, image: a}}]}}}}}}}}"
        )
    };
    sandbox.lab("clusters: [{}]\nsteps: [{name: first, run: touch ran}, {name: app, needs: [first], apply: app.yaml}]");
    let report = sandbox.write("app.yaml", deployment("replicas")).json("kindlab rehearse");
    assert_eq!([&step(&report, "step first")["status"], &step(&report, "step app")["status"]], ["notRun"; 2]);
    assert_eq!(step(&report, "step app")["changes"][0]["object"], "Deployment/default/a");
    sandbox.write("app.yaml", deployment("replcas")).run("kindlab rehearse").exits(1, &["app.yaml:1", "replcas"]);
    assert!(!sandbox.path("ran").exists());
}
