//! `kindlab wait` over time.

use crate::{server::Server, support::Ran};
use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

/// Starts a wait, and returns once it has listed and is watching.
fn waiting(server: &Server, arguments: &str) -> Child {
    let mut command = server.command(&format!("kindlab wait {arguments} --timeout 90s"));
    let mut child = command
        .env("KINDLAB_LOG", "kindlab::cluster::gate=debug")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(BufReader::new(child.stderr.as_mut().unwrap()).lines().any(|it| it.unwrap().contains("listed")));
    child
}

fn ended(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

#[test]
#[ignore = "needs an API server"]
fn objects_that_come_later_are_waited_for_where_kubectl_gives_up() {
    let server = Server::start(&[]);
    server
        .run("kubectl wait cm -l app=a --for=jsonpath={.data.k}=v --timeout=20s")
        .exits(1, &["no matching resources"]);
    let mut child = waiting(&server, "cm -l app=a --count 2 --for=jsonpath={.data.k}=v");
    let create = |name: &str, value: &str| {
        let object = serde_json::json!({"metadata": {"name": name, "labels": {"app": "a"}}, "data": {"k": value}});
        server.call("POST", "/api/v1/namespaces/default/configmaps", &object)
    };
    create("one", "v");
    server.run("kindlab wait cm -l app=a --count 2 --timeout 0").exits(1, &["1 of 2 exist"]);
    create("two", "other");
    server
        .run("kindlab wait configmaps.v1 one two --for=jsonpath={.data.k}=v --timeout 0")
        .exits(1, &["ConfigMap/default/two"]);
    assert!(child.try_wait().unwrap().is_none());
    server.ok(r#"kubectl patch cm two -p '{"data": {"k": "v"}}'"#);
    ended(child).exits(0, &[]);

    let child = waiting(&server, "cm -A -l app=a --for=delete");
    server.ok("kubectl delete cm one two");
    ended(child).exits(0, &[]);
    server.run("kindlab wait deploymnet/a").exits(1, &["did you mean `deployments`?"]);
}

/// A restarted server has no history, so it answers the old watch with 410 Gone.
#[test]
#[ignore = "needs an API server"]
fn a_watch_survives_a_restart_of_the_api_server() {
    let mut server = Server::start(&[]);
    let child = waiting(&server, "cm/late");
    server.ok("kubectl create secret generic moves-the-version-on");
    server.restart();
    server.ok("kubectl create cm late");
    ended(child).exits(0, &[]);
}

#[test]
#[ignore = "needs an API server"]
fn a_list_of_several_pages_is_read_to_its_end_with_one_watch() {
    let server = Server::start(&[]);
    let objects: String = (0..1100)
        .map(|it| {
            format!(
                "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{it:04}}}, data: {{ok: '{}'}}}}\n",
                it < 1099
            )
        })
        .collect();
    server.write("many.yaml", objects);
    assert_eq!(server.steps("steps: [{name: a, apply: many.yaml}]").up("").len(), 1100);
    let mut command = server.command("kindlab wait -f many.yaml --for=jsonpath={.data.ok}=true --timeout 0");
    let ran = Ran::from(command.env("KINDLAB_LOG", "kindlab::cluster::gate=debug").output().unwrap())
        .exits(1, &["error: ConfigMap/default/c1099: the path has another value\n"]);
    assert_eq!(ran.stderr.matches("listed").count(), 1);
}
