//! `apply` steps on an existing cluster.

use crate::{
    server::Server,
    support::{changes, response, serve},
};
use sha2::Digest;

fn config_map(name: &str, value: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{k: {value}}}}}")
}

const DEFINITION: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.example.org}, spec: {group: example.org, scope: Namespaced,
  names: {kind: Thing, plural: things}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";

#[test]
#[ignore = "needs an API server"]
fn a_changed_file_applies_the_difference_and_removes_only_what_is_its_own() {
    let server = Server::start(&[]);
    server.ok("kubectl create cm theirs --from-literal=k=1");
    let data = [
        "{apiVersion: example.org/v1, kind: Thing, metadata: {name: t, namespace: shop}}",
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}",
        DEFINITION,
        "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: v}}",
    ];
    let first = [config_map("same", "a"), config_map("edited", "a"), config_map("theirs", "b")]
        .into_iter()
        .chain(data.map(String::from));
    server.write("app.yaml", first.collect::<Vec<_>>().join("\n---\n"));
    let lab = server.steps("steps: [{name: a, apply: app.yaml, gate: false}]");
    assert_eq!(lab.up("").len(), 8);
    assert_eq!(lab.up(""), [""; 0]);

    server.ok(r#"kubectl patch cm same --type=json -p '[{"op": "remove", "path": "/data"}]'"#);
    assert_eq!(lab.up(""), ["changed ConfigMap/default/same"]);

    server.write(
        "app.yaml",
        [config_map("same", "a"), config_map("edited", "b"), config_map("new", "a")].join("\n---\n"),
    );
    let expected = [
        "changed ConfigMap/default/edited",
        "created ConfigMap/default/new",
        "kept CustomResourceDefinition/things.example.org",
        "kept Namespace/shop",
        "kept PersistentVolumeClaim/default/data",
        "removed Secret/default/s",
        "removed Thing/shop/t",
    ];
    let mut planned = changes(&lab.json("kindlab plan")["changes"]);
    planned.sort();
    assert_eq!(planned, expected);
    assert_eq!(lab.up(""), expected);
    assert_eq!(lab.up("--prune-all").iter().filter(|it| it.starts_with("removed")).count(), 3);

    lab.ok("kindlab status");
    server.ok("kubectl delete cm new");
    lab.run("kindlab status").exits(1, &["ConfigMap/default/new: it does not exist"]);
    lab.ok("kindlab down");
    server.ok("kubectl get cm same theirs");
}

#[test]
#[ignore = "needs an API server and upstream's manifests"]
fn every_upstream_manifest_applies_twice_and_changes_nothing_the_second_time() {
    let metallb = ["0.15.3", "0.16.1"].map(|version| {
        ["native", "frr", "frr-k8s"].map(|mode| format!("metallb/metallb/v{version}/config/manifests/metallb-{mode}"))
    });
    let calico = ["3.31.7", "3.32.1"].map(|version| {
        ["calico", "calico-vxlan"].map(|file| format!("projectcalico/calico/v{version}/manifests/{file}"))
    });
    for path in metallb.concat().into_iter().chain(calico.concat()) {
        let server = Server::start(&[]);
        let lab = server.steps(&format!(
            "steps: [{{name: a, gate: false, apply: 'https://raw.githubusercontent.com/{path}.yaml'}}]"
        ));
        assert!(lab.up("").len() > 20, "{path}");
        let versions = || {
            server.ok("kubectl get -A deploy,ds,cm,secret,svc,sa,role,clusterrole,validatingwebhookconfiguration -o jsonpath={.items[*].metadata.resourceVersion}")
        };
        let before = versions();
        assert_eq!((lab.up(""), versions()), (vec![], before), "{path}");
        let log = lab.command("kindlab up").env("KINDLAB_LOG", "kindlab=debug").output().unwrap().stderr;
        let log = String::from_utf8(log).unwrap();
        assert!(
            log.contains("method=GET") && !log.contains("method=PATCH path=\"/apis/apiextensions"),
            "{path}: {log}"
        );
    }
}

#[test]
#[ignore = "needs an API server"]
fn a_refused_object_gives_its_place_and_the_servers_words_but_no_secret() {
    let server = Server::start(&[]);
    let lab = server.steps("steps: [{name: a, apply: app.yaml}]");
    server.write(
        "app.yaml",
        format!("{}\n---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: b}}, dta: {{}}}}", config_map("a", "a")),
    );
    lab.run("kindlab up").exits(1, &["ConfigMap/b (app.yaml:3)", ".dta: field not declared in schema"]);
    server
        .write("app.yaml", "{apiVersion: apps/v1, kind: Deploymnet, metadata: {name: a}}")
        .run("kindlab up")
        .exits(1, &["app.yaml:1", "did you mean `Deployment`?"]);
    server.write("app.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {pin: 73519046}}");
    lab.run("kindlab up -o json").exits(1, &["Secret/a (app.yaml:1)", "expected string"]).hides("73519046");
}

#[test]
#[ignore = "needs an API server"]
fn a_download_is_retried_checked_and_cached_only_when_whole() {
    let mut server = Server::start(&[]);
    server.sandbox.environment.extend([("KINDLAB_MIRROR", "".into()), ("NO_PROXY", "127.0.0.1".into())]);
    let body = config_map("a", "a");
    let (whole, digest) = (response(200, &body), hex::encode(sha2::Sha256::digest(&body)));
    let from = |address: String| {
        server.steps(&format!(
            "steps: [{{name: a, apply: {{url: 'http://{address}/a?token=hunter2', sha256: {digest}}}}}]"
        ))
    };
    let cut = whole[..whole.len() - 5].to_owned();
    from(serve(move |_| cut.clone())).run("kindlab up").exits(1, &["cannot download"]).hides("hunter2");
    from(serve(|_| response(200, &config_map("a", "b")))).run("kindlab up").exits(1, &["its SHA-256 is"]);
    assert_eq!(server.json("kindlab cache list"), serde_json::json!([]));

    let flaky = serve(move |number| {
        [response(503, ""), String::new(), whole.clone(), response(404, "")][number.min(3)].clone()
    });
    assert_eq!(from(flaky).up(""), ["created ConfigMap/default/a"]);
    server.ok("kindlab cache prune");
    assert_eq!(server.up(""), [""; 0]);
    server.ok("kindlab down");
    assert_eq!(server.json("kindlab cache prune")[0], format!("download {digest}"));
}

#[test]
#[ignore = "needs an API server"]
fn directories_lists_kustomizations_and_patches() {
    let server = Server::start(&[]);
    server
        .write(
            "plain/a.json",
            r#"{"kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "listed"}}]}"#,
        )
        .write("plain/notes.txt", "[");
    server
        .write("overlay/kustomization.yaml", "namePrefix: built-\nresources: [a.yaml]")
        .write("overlay/a.yaml", config_map("a", "a"));
    let lab = server.steps(
        "
vars: {colour: red}
steps:
  - name: a
    namespace: shop
    apply: [plain, overlay]
    patches:
      - {target: {kind: ConfigMap}, merge: {data: {colour: '${{ vars.colour }}'}}}
      - {target: {kind: ConfigMap, name: built-a}, json: [{op: remove, path: /data/k}]}",
    );
    lab.up("--set 'colour=no: \"x\"'");
    assert_eq!(
        server.ok("kubectl get cm -n shop listed built-a -o jsonpath={.items[*].data}"),
        r#"{"colour":"no: \"x\""} {"colour":"no: \"x\""}"#
    );
}

#[test]
#[ignore = "needs an API server"]
fn what_is_applied_is_gated_by_default_and_by_the_files_own_rules() {
    let server = Server::start(&[]);
    let thing = |state: &str| {
        format!("{DEFINITION}\n---\n{{apiVersion: example.org/v1, kind: Thing, metadata: {{name: t}}, state: {state}}}")
    };
    let lab = server.steps("readiness: [{kind: Thing, ready: 'jsonpath={.state}=up', failed: 'jsonpath={.state}=broken'}]\nsteps: [{name: a, apply: app.yaml, timeout: 3s}]");
    lab.write("app.yaml", thing("starting"))
        .run("kindlab up")
        .exits(1, &["timed out after 3", "Thing/default/t: the path has another value"]);
    lab.write("app.yaml", thing("broken")).run("kindlab up").exits(1, &["it meets `jsonpath={.state}=broken`"]);
    lab.write("app.yaml", thing("up")).up("");
    let hook = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: h}, webhooks: [{name: a.example.org, sideEffects: None,
      admissionReviewVersions: [v1], failurePolicy: Ignore, clientConfig: {service: {name: hook, namespace: default}}, rules: [{apiGroups: [example.org], apiVersions: [v1], operations: ['*'], resources: [things]}]}]}";
    lab.write("app.yaml", format!("{}\n---\n{hook}", thing("unjudged")))
        .run("kindlab up")
        .exits(1, &["kubernetes.io/service-name=hook"]);
    assert_eq!(server.ok("kubectl get thing t -o jsonpath={.state}"), "up");
}

#[test]
#[ignore = "needs an API server"]
fn a_context_that_is_missing_never_means_the_current_one() {
    let server = Server::start(&[]);
    server.lab(&format!("clusters: [{{context: rehersal}}]\nsteps: [{{name: a, apply: {}}}]", config_map("a", "a")));
    server.run("kindlab up").exits(1, &["no context named `rehersal`", "did you mean `rehearsal`?"]);
    server.run("kubectl get cm a").exits(1, &["NotFound"]);
}

#[test]
#[ignore = "needs an API server"]
fn steps_do_not_undo_each_other_and_a_lab_is_not_emptied_by_a_missing_file() {
    let server = Server::start(&[]);
    let (a, b, other_b) = (config_map("a", "a"), config_map("b", "a"), config_map("b", "b"));
    let lab =
        server.steps(&format!("steps: [{{name: one, apply: {b}}}, {{name: two, needs: [one], apply: {other_b}}}]"));
    lab.run("kindlab up").exits(1, &["ConfigMap/b (kindlab.yaml:5)", "another version of it"]);

    let lab = server.steps(&format!("steps: [{{name: one, apply: {a}}}, {{name: two, needs: [one], run: kubectl delete cm b}}, {{name: three, needs: [two], apply: {b}}}]"));
    lab.up("");
    assert_eq!(lab.up(""), ["created ConfigMap/default/b"]);
    std::fs::remove_file(server.path("kindlab.yaml")).unwrap();
    lab.run("kindlab up --name t").exits(2, &["was made from `kindlab.yaml`"]);
}

#[test]
#[ignore = "needs an API server"]
fn a_job_that_is_deleted_for_having_finished_keeps_its_verdict() {
    let server = Server::start(&[]);
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}";
    let status = r#"{"status": {"startTime": "2027-01-01T00:00:00Z", "completionTime": "2027-01-01T00:00:01Z", "conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]}}"#;
    // The script plays the controllers. The Service holds the gate shut until the Job is gone.
    server
        .write("job.json", status)
        .write("service.json", r#"{"status": {"loadBalancer": {"ingress": [{"ip": "10.0.0.1"}]}}}"#);
    server.write("play", "patch() { kubectl patch $1 $2 --subresource=status --type=merge --patch-file=$1.json; }; patch job j && kubectl delete job j && patch service s");
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {type: LoadBalancer, ports: [{port: 1}]}}";
    let lab = server.steps(&format!("steps: [{{name: a, timeout: 30s, apply: [{job}, {service}]}}, {{name: b, wait: {{object: job/j, for: create}}}}, {{name: c, needs: [b], run: sh play}}]"));
    lab.up("");
    server.run("kubectl get job j").exits(1, &["NotFound"]);
}
