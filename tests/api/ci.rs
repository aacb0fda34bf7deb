//! What a CI job uses: `run`, the reports, `lock`, `fetch` and the Action's script.

use crate::{
    server::Server,
    support::{Ran, repository, response, serve_bytes},
};
use std::{
    process::Stdio,
    sync::{Arc, Mutex},
};

#[test]
#[ignore = "needs an API server"]
fn run_passes_on_the_exit_code_and_always_removes_its_lab() {
    let server = Server::start(&[]);
    let lab = server.steps("steps: [{name: a, apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: made}}}]");
    let labs = || std::fs::read_dir(lab.path("home/state/labs")).unwrap().count();
    let ran = lab
        .run("kindlab run -- sh -c 'kubectl get cm made -o name; echo $KINDLAB_LAB; $0 status >&2; exit 7' kindlab")
        .exits(7, &["holds"]);
    assert!(ran.stdout.starts_with("configmap/made\nt-") && labs() == 0, "{ran}");
    lab.run("kindlab run -- no-such-program").exits(2, &["no program `no-such-program`"]);

    let child = lab
        .command("kindlab run -- sh -c 'echo >began; exec sleep 60'")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    lab.eventually("cat began");
    assert_eq!(labs(), 1);
    lab.ok(&format!("sh -c 'kill -TERM {}'", child.id()));
    Ran::from(child.wait_with_output().unwrap()).exits(130, &["interrupted"]);
    server.steps("steps: [{name: a, run: 'false'}]").run("kindlab run -- touch ran").exits(1, &["step a"]);
    assert!(labs() == 0 && !lab.path("ran").exists());
}

#[test]
#[ignore = "needs an API server"]
fn a_second_ctrl_c_does_not_wait_for_the_lab_to_be_removed() {
    let (server, silent_engine) = (Server::start(&[]), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = server.steps("steps: []").command("kindlab run -- sh -c 'echo >began; exec sleep 60'");
    command.env("DOCKER_HOST", format!("tcp://{}", silent_engine.local_addr().unwrap()));
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let interrupt = format!("sh -c 'kill -INT {}'", child.id());
    server.eventually("cat began");
    server.ok(&interrupt);
    let _removal = silent_engine.accept().unwrap();
    server.ok(&interrupt);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(std::fs::read_dir(server.path("home/state/labs")).unwrap().count(), 1);
}

#[test]
#[ignore = "needs an API server"]
fn reports_are_written_on_failure_and_keep_a_commands_output_as_text() {
    let server = Server::start(&[]);
    let lab = server.steps(r#"steps: [{name: a, run: [printf, '<script>&\033[31m\001']}, {name: b, needs: [a], run: 'echo "</failure>" >&2; false'}, {name: c, needs: [b], run: 'true'}]"#);
    lab.run("kindlab up --junit lab.xml --report lab.html").exits(1, &[]);
    let xml = lab.read("lab.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let child = |case: &str| {
        let case = document.descendants().find(|it| it.attribute("name") == Some(case)).unwrap();
        case.first_element_child().map(|it| (it.tag_name().name(), it.text().unwrap_or_default()))
    };
    assert_eq!(child("step a"), Some(("system-out", "<script>&")));
    assert_eq!([child("step b"), child("step c")], [Some(("failure", "</failure>")), Some(("skipped", ""))]);
    let html = lab.read("lab.html");
    assert!(html.contains("failed after") && !html.contains("<script") && !html.contains("</failure>"));

    server.sandbox.lab("clusters: [{}]").run("kindlab up --junit lab.xml").exits(1, &[]);
    assert!(lab.read("lab.xml").contains("<failure message=\"no container engine answers"));
}

#[test]
#[ignore = "needs an API server and helm"]
fn a_lock_holds_manifests_and_charts_and_what_is_fetched_needs_no_network() {
    let mut server = Server::start(&[]);
    server.sandbox.environment.push(("KINDLAB_MIRROR", "".into()));
    let publish = |version: &str| {
        let object = |name: &str| {
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{v: '{version}'}}}}")
        };
        server.write("chart/Chart.yaml", format!("{{apiVersion: v2, name: chart, version: {version}}}"));
        server.write("chart/templates/a.yaml", object("charted")).write("site/app.yaml", object("plain"));
        server.ok("helm package chart --destination site");
        server.ok("helm repo index site");
    };
    let (site, requests) = (server.path("site"), Arc::new(Mutex::new(0)));
    let counted = requests.clone();
    let address = serve_bytes(move |_, request| {
        *counted.lock().unwrap() += 1;
        let body = std::fs::read(site.join(request.split(['/', ' ', '?']).nth(2).unwrap())).unwrap();
        [response(200, &"x".repeat(body.len())).trim_end_matches('x').as_bytes(), &body].concat()
    });
    let steps = format!(
        "{{name: a, apply: 'http://{address}/app.yaml?token=s3cret'}}, {{name: b, helm: {{chart: chart, repo: 'http://{address}'}}}}"
    );
    let lab = server.steps(&format!("steps: [{steps}]"));
    let versions = || server.ok("kubectl get cm plain charted -o jsonpath={..v}");
    publish("1.0.0");
    lab.run("kindlab up --offline").exits(1, &["has not been fetched", "kindlab fetch"]);
    lab.ok("kindlab fetch");
    let fetched = *requests.lock().unwrap();
    lab.up("--offline");
    assert_eq!((*requests.lock().unwrap(), versions()), (fetched, "1.0.0 1.0.0".into()));

    lab.ok("kindlab lock");
    assert!(!lab.read("kindlab.lock").contains("s3cret"));
    publish("2.0.0");
    lab.up("");
    lab.ok("kindlab cache prune");
    lab.up("--offline");
    assert_eq!(versions(), "1.0.0 1.0.0");
    std::fs::remove_dir_all(lab.path("home/cache")).unwrap();
    lab.run("kindlab up").exits(1, &["app.yaml", "its SHA-256 is"]);
    lab.ok("kindlab lock");
    lab.up("");
    assert_eq!(versions(), "2.0.0 2.0.0");
    server
        .steps(&format!("steps: [{{name: c, apply: 'http://{address}/new.yaml'}}]"))
        .run("kindlab up")
        .exits(2, &["the lock file does not have"]);
    lab.write("kindlab.lock", "someone: else").run("kindlab lock").exits(2, &["not one of kindlab's lock files"]);
}

#[test]
#[ignore = "needs an API server and jq"]
fn the_actions_script_annotates_a_problem_and_sums_up_a_run() {
    let mut server = Server::start(&[]);
    let binaries = std::path::Path::new(crate::support::KINDLAB).parent().unwrap().display();
    let files = [("GITHUB_OUTPUT", "outputs"), ("GITHUB_STEP_SUMMARY", "summary"), ("RUNNER_TEMP", "")];
    server.sandbox.environment.extend(files.map(|(name, file)| (name, server.path(file).into())));
    server.sandbox.environment.push(("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()).into()));
    let action = |steps: &str| {
        server.steps(steps).run(&format!("env INPUT_CONFIG=kindlab.yaml {}", repository("scripts/action")))
    };
    let refused = action("stepz: []").exits(2, &[]);
    assert!(
        refused.stdout.lines().any(|it| it.starts_with("::error file=kindlab.yaml,line=5") && it.contains("stepz")),
        "{refused}"
    );
    action("steps: [{name: hello, run: 'true'}]").exits(0, &[]);
    assert!(server.read("summary").contains("step hello") && server.read("outputs").contains("junit"));
    assert!(action("steps: [{name: broken, run: 'false'}]").exits(1, &[]).stdout.contains("step broken"));
}
