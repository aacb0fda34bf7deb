//! `helm`, `run` and `wait` steps, and what runs have in common.

use crate::{
    server::Server,
    support::{Ran, free_port, response, serve, step},
};
use std::process::Stdio;

#[test]
#[ignore = "needs an API server and helm"]
fn a_chart_is_installed_once_gated_and_removed_with_its_step() {
    let server = Server::start(&[]);
    server.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    server.write(
        "chart/templates/a.yaml",
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: {{ .Values.type }}, ports: [{port: 80}]}}",
    );
    let lab = server.steps("vars: {type: ClusterIP}\nsteps: [{name: web, namespace: shop, timeout: 10s, helm: {chart: chart, values: {type: '${{ vars.type }}'}}}]");
    assert_eq!(lab.up(""), ["created release shop/web"]);
    assert_eq!(lab.up(""), [""; 0]);
    server.ok("kubectl delete service -n shop web");
    assert_eq!(lab.up(""), ["changed release shop/web"]);
    lab.run("kindlab up --set type=LoadBalancer").exits(1, &["Service/shop/web: it has no load balancer address"]);
    assert_eq!(step(&lab.json("kindlab rehearse"), "step web")["changes"][0]["object"], "Service/shop/web");

    server.ok("helm package chart");
    server.ok("helm repo index .");
    let (index, archive) = (server.read("index.yaml"), std::fs::read(server.path("chart-1.0.0.tgz")).unwrap());
    let repository = crate::support::serve_bytes(move |_, request| {
        let body = if request.contains("index.yaml") { index.as_bytes() } else { &archive };
        [format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body]
            .concat()
    });
    let lab = server.steps(&format!("steps: [{{name: remote, helm: {{chart: chart, repo: 'http://{repository}', version: 1.0.0, values: {{type: NodePort}}}}}}]"));
    assert_eq!(lab.up(""), ["created release default/remote", "removed release shop/web"]);
    server.run("kubectl get service -n shop web").exits(1, &["NotFound"]);

    server.steps("steps: [{name: plain, apply: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}}]").up("");
    server.ok("kubectl get service web");
}

#[test]
#[ignore = "needs an API server"]
fn steps_follow_their_needs_and_otherwise_run_together() {
    let server = Server::start(&[]);
    let lab = server.steps(
        r#"
vars: {word: x}
steps:
  - {name: watcher, wait: cm/made}
  - {name: maker, run: 'kubectl create cm made --from-literal=k="$KINDLAB_VARS_WORD"'}
  - {name: last, needs: [watcher, maker], run: [printf, '%s|', '${{ vars.word }}', '${{ lab }}']}"#,
    );
    let report = lab.json("kindlab up --set 'word=$(touch pwned); b'");
    assert_eq!(step(&report, "step last")["detail"], "$(touch pwned); b|t|");
    assert_eq!(server.ok("kubectl get cm made -o jsonpath={.data.k}"), "$(touch pwned); b");
    assert!(step(&report, "step last")["start"].as_f64() >= step(&report, "step maker")["end"].as_f64());
    assert!(
        report["criticalPath"][0] == "API server answers"
            && ["step watcher", "step maker"].contains(&report["criticalPath"][1].as_str().unwrap())
    );

    let lab =
        server.steps("steps: [{name: a, run: 'echo the reason >&2; exit 7'}, {name: b, needs: [a], run: touch ran}]");
    lab.run("kindlab up").exits(1, &["step `step a` failed", "exited with 7", "the reason"]);
    assert!(!server.path("ran").exists() && !server.path("pwned").exists());
}

#[test]
#[ignore = "needs an API server"]
fn probes_from_this_machine_pass_and_fail() {
    let server = Server::start(&[]);
    let address = serve(|number| if number < 3 { response(503, "") } else { response(200, "hello") });
    let waits =
        |list: String| server.steps(&format!("steps: [{{name: a, timeout: 2s, wait: [{list}]}}]")).run("kindlab up");
    waits(format!("{{http: 'http://{address}/', contains: hello}}, {{tcp: '{address}'}}, {{dns: localhost}}"))
        .exits(0, &[]);
    waits(format!("{{http: 'http://{address}/', contains: bye}}")).exits(1, &["its answer lacks the text"]);
    waits(format!("{{http: 'http://{address}/', status: 404}}")).exits(1, &["it answers 200"]);
    waits(format!("{{tcp: '127.0.0.1:{}'}}", free_port())).exits(1, &["refused"]);
}

#[test]
#[ignore = "needs an API server"]
fn a_second_run_says_who_holds_the_lab_and_ctrl_c_ends_the_first_with_its_commands() {
    let server = Server::start(&[]);
    let lab = server.steps("steps: [{name: a, run: 'sleep 60 & echo $! >pid; wait'}]");
    let first = lab.command("kindlab up").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let sleeper = lab.eventually("grep . pid");
    lab.run("kindlab up --timeout 300ms").exits(1, &[&format!("process {} still holds lab `t`", first.id())]);
    lab.ok(&format!("sh -c 'kill -INT {}'", first.id()));
    Ran::from(first.wait_with_output().unwrap()).exits(130, &["interrupted"]);
    lab.eventually(&format!("sh -c '! grep -qs \"State:.S\" /proc/{}/status'", sleeper.trim()));
}
