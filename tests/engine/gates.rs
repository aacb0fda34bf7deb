//! Each gate can fail, and then names its cause.

use crate::{bed::Bed, support::step};
use serde_json::json;

#[test]
#[ignore = "needs the test-bed"]
fn a_wrong_asn_bfd_on_one_end_and_a_filtered_route_are_each_named() {
    let bed = Bed::new();
    let with = |frr: &str| {
        let frr = format!("router bgp 64500\\n{frr}").replace("NODE", "10.77.0.2");
        let metallb = "{bfdProfiles: [{name: fast}], peers: [{router: tor, bfdProfile: fast}]}";
        bed.lab(&format!("subnet: 10.77.0.0/24\nrouters: [{{name: tor, asn: 64500, frr: \"{frr}\"}}]\nclusters: [{{metallb: {metallb}}}]"))
    };
    with("neighbor NODE remote-as 65000")
        .run("kindlab up --timeout 90s")
        .exits(1, &["Bad Peer AS", "wrong ASN", "should have AS 64512"])
        .hides("timed out");
    with("no neighbor NODE bfd")
        .run("kindlab up --timeout 90s")
        .exits(1, &["BFD runs on one end only"])
        .hides("timed out");
    with("address-family ipv4 unicast\\nneighbor NODE route-map missing in")
        .run("kindlab up --timeout 15s")
        .exits(1, &["timed out", "0 of 1 next hops are installed"]);
    with("no such command").run("kindlab up").exits(1, &["-tor` exited", "no such command"]);
    with("").up("");

    bed.ok(r#"kubectl patch -n metallb-system bgppeers.metallb.io tor --type=json -p '[{"op": "remove", "path": "/spec/bfdProfile"}]'"#);
    bed.eventually("sh -c '$0 status 2>&1 | grep \"BFD is down\"' kindlab");
    assert_eq!(bed.up(""), ["changed BGPPeer/metallb-system/tor"]);

    // Sessions and routes are all there, and still no packet gets through.
    bed.exec("control-plane", "nft 'add table ip wall; add chain ip wall in { type filter hook prerouting priority -200; }; add rule ip wall in ip daddr 198.18.0.0/15 drop'");
    bed.run("kindlab up --timeout 8s").exits(1, &["198.18.0.64 from", "no answer"]);
    bed.exec("control-plane", "nft 'add chain ip wall out { type filter hook output priority -200; }; add rule ip wall out tcp dport 53 drop'");
    bed.run("kindlab status").exits(1, &["10.96.0.10:53 from"]);
}

#[test]
#[ignore = "needs the test-bed"]
fn a_missing_image_is_the_one_failure_reported() {
    let mut bed = Bed::new();
    bed.faults(json!([{"on": "/images/quay.io/calico/node", "action": {"status": 404}}]));
    let ran = bed
        .shipped("calico-metallb.yaml")
        .run("kindlab up")
        .exits(1, &["cannot pull image `quay.io/calico/node:v3.32.1`"])
        .hides("timed out");
    assert_eq!(ran.stderr.lines().filter(|it| it.starts_with("failed ")).count(), 1, "{ran}");
}

#[test]
#[ignore = "needs the test-bed"]
fn a_pod_that_cannot_start_is_explained_and_the_bundle_keeps_secrets() {
    let mut bed = Bed::new();
    bed.sandbox.environment.push(("HTTPS_PROXY", "http://user:hunter2@proxy.invalid:3128".into()));
    let run = |spec: &str, timeout: &str| {
        let template = format!("{{metadata: {{labels: {{a: a}}}}, spec: {spec}}}");
        let deployment = format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: app}}, spec: {{strategy: {{type: Recreate}}, selector: {{matchLabels: {{a: a}}}}, template: {template}}}}}"
        );
        let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: opensesame}}";
        bed.lab(&format!("images: ['busybox:1.37']\nclusters: [{{}}]\nsteps: [{{name: app, timeout: {timeout}, apply: [{deployment}, {secret}]}}]")).run("kindlab up")
    };
    run("{containers: [{name: app, image: 'example.org/absent:1'}]}", "1m")
        .exits(1, &["example.org/absent:1", "not found"])
        .hides("timed out");
    let unmountable =
        "{volumes: [{name: v, secret: {secretName: absent}}], containers: [{name: app, image: 'busybox:1.37'}]}";
    run(unmountable, "5s").exits(
        1,
        &[
            "timed out",
            "Deployment/default/app: 0 of 1 pods ready",
            "event: FailedMount",
            "secret \"absent\" not found",
        ],
    );
    run("{containers: [{name: app, image: 'busybox:1.37', command: [cat, /no/opensesame]}]}", "1m")
        .exits(1, &["CrashLoopBackOff", "log: cat: can't open", "its logs are in"]);

    let bundle = format!("home/state/labs/{}/logs", bed.name);
    let token = bed.exec("control-plane", "grep -m 1 -o '[a-z0-9]\\{6\\}\\.[a-z0-9]\\{16\\}' /kind/kubeadm.conf");
    bed.ok(&format!("grep -r \"can't open '/no/<redacted>\" {bundle}"));
    bed.ok(&format!("grep -r CrashLoopBackOff {bundle}/cluster-{}/pods.yaml", bed.name));
    bed.ok(&format!("grep -r proxy.invalid {bundle}"));
    bed.run(&format!("grep -rl -e opensesame -e hunter2 -e 'PRIVATE KEY' -e {token} {bundle}")).exits(1, &[]);
}

#[test]
#[ignore = "needs the test-bed"]
fn a_flag_that_the_api_server_refuses_is_named_and_rm_removes_the_lab() {
    let bed = Bed::new();
    bed.lab("clusters: [{kubeadmConfigPatches: ['{kind: ClusterConfiguration, apiServer: {extraArgs: {no-such-flag: x}}}']}]");
    bed.run("kindlab up --rm --timeout 1m")
        .exits(1, &["kube-apiserver on", "keeps exiting", "unknown flag: --no-such-flag"])
        .hides("timed out");
    assert_eq!(bed.containers(), [""; 0]);
    assert!(bed.path(&format!("kindlab-logs-{}/engine.txt", bed.name)).exists());
}

#[test]
#[ignore = "needs the test-bed"]
fn without_a_cni_the_gates_that_need_one_are_not_run() {
    let bed = Bed::new();
    let report = bed.lab("clusters: [{networking: {disableDefaultCNI: true}}]").json("kindlab up");
    assert_eq!(
        ["nodes are registered", "nodes are ready", "DNS answers"].map(|it| step(&report, it)["status"].clone()),
        ["passed", "notRun", "notRun"]
    );
    let waiting = bed
        .lab("clusters: [{networking: {disableDefaultCNI: true}}]\nsteps: [{name: not-a-cni, run: 'true'}]")
        .run("kindlab up --timeout 4s");
    waiting.exits(1, &["timed out", "cni plugin not initialized"]);
}
