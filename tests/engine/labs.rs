//! Whole labs. These run unchanged on stock images.

use crate::{
    bed::Bed,
    support::{free_port, step},
};
use serde_json::Value;

/// Brings the lab up, checks that a second `up` changes nothing, and returns the first report.
fn converges(bed: &Bed) -> Value {
    let report = bed.json("kindlab up");
    assert!(report["steps"].as_array().unwrap().iter().all(|it| it["status"] == "passed"), "{report:#}");
    let state = || {
        let objects = bed.ok("kubectl get -A deploy,ds,cm,secret,svc -o 'jsonpath={range .items[*]}{.metadata.uid} {.metadata.generation} {.data}{end}'");
        (
            objects,
            bed.ok(&format!("docker inspect --format {{{{.State.StartedAt}}}} {}", bed.containers().join(" "))),
            bed.read("kubeconfig"),
        )
    };
    bed.eventually("sh -c 'kubectl get -n kube-public cm cluster-info -o yaml | grep jws-kubeconfig'");
    let before = state();
    assert_eq!(bed.up(""), [""; 0]);
    assert!(state() == before);
    bed.ok("kindlab status");
    report
}

#[test]
#[ignore = "needs an engine"]
fn one_node_is_a_kind_cluster() {
    let bed = Bed::new();
    bed.write(
        "kubeconfig",
        "current-context: mine\nx-unknown: {keep: 'no'}\ncontexts: [{name: mine, context: {cluster: c, user: u}}]",
    );
    converges(bed.shipped("single.yaml"));
    assert_eq!(
        bed.ok("kubectl get storageclass,nodes -o jsonpath={.items[*].metadata.name}{..taints}"),
        format!("standard {}-control-plane", bed.name)
    );
    // kubeadm itself finds every certificate in order.
    assert!(
        !bed.exec("control-plane", "kubeadm init phase certs all --config /kind/kubeadm.conf").contains("Generating")
    );
    assert!(!bed.ok("kubectl get -n kube-system cm kubeadm-config -o yaml").contains("leader-elect"));
    assert!(bed.ok("kind get clusters").lines().any(|it| it == bed.name));
    bed.write("from-kind", bed.ok("kind get kubeconfig")).ok("kubectl --kubeconfig from-kind get nodes");
    assert!(bed.ok("kindlab kubeconfig --internal").contains(&format!("https://{}-control-plane:6443", bed.name)));
    bed.ok("kind delete cluster");
    assert_eq!(bed.containers(), [""; 0]);
    bed.down();
    assert_eq!(bed.ok("kubectl config get-contexts -o name"), "mine\n");
}

#[test]
#[ignore = "needs an engine"]
fn an_l2_address_answers() {
    let bed = Bed::new();
    let report = converges(bed.shipped("calico-metallb.yaml"));
    // A step's own pool, and its edit of an add-on's object, are there to stay.
    let pool = "{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: own}, spec: {addresses: [203.0.113.0/28], autoAssign: false}}";
    let edit = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: controller}, spec: {revisionHistoryLimit: 7}}";
    bed.write(
        "kindlab.yaml",
        format!(
            "{}steps: [{{name: own, namespace: metallb-system, apply: [{pool}, {edit}]}}]",
            bed.read("kindlab.yaml")
        ),
    );
    assert_eq!([(); 3].map(|()| bed.up("").len()), [2, 0, 0]);
    assert!(
        step(&report, "pool default answers")["detail"]
            .as_str()
            .unwrap()
            .ends_with(&format!("answered {}-client", bed.name))
    );
    bed.down();
}

#[test]
#[ignore = "needs an engine"]
fn an_address_answers_through_the_router_with_bgp_and_bfd_up() {
    let bed = Bed::new();
    let report = converges(bed.shipped("bgp-bfd.yaml"));
    assert_eq!(
        step(&report, "pool public answers")["detail"],
        format!("198.51.100.0 answered {}-tor, over 2 next hops", bed.name)
    );
    let sessions = report["routers"]["tor"]["sessions"].as_object().unwrap();
    assert_eq!(sessions.values().filter(|it| it["bgp"] == "Established" && it["bfd"] == "up").count(), 3);

    // A pool under a new name must not clash with its old self.
    bed.write("kindlab.yaml", bed.read("kindlab.yaml").replace("name: public", "name: renamed"));
    let expected = [
        "changed BGPAdvertisement/metallb-system/bgp",
        "created IPAddressPool/metallb-system/renamed",
        "removed IPAddressPool/metallb-system/public",
    ];
    assert_eq!(bed.up(""), expected);
    bed.ok(&format!("docker stop --timeout 0 {}-worker2", bed.name));
    bed.run("kindlab status").exits(1, &[&format!("container {}-worker2: it is exited", bed.name)]);
    bed.down();
}

#[test]
#[ignore = "needs an engine"]
fn dual_stack_addresses_answer_over_l2_and_bgp() {
    let bed = Bed::new();
    bed.lab(
        "
routers: [{name: tor, asn: 64500}]
clusters:
  - workers: 1
    networking: {ipFamily: dual, kubeProxyMode: nftables}
    calico: {encapsulation: ipip}
    metallb: {pools: [{name: near}, {name: far}], l2Advertisements: [{ipAddressPools: [near]}], peers: [{router: tor, password: s3cret}]}",
    );
    let report = converges(&bed);
    assert!(
        step(&report, "pool far answers")["detail"]
            .as_str()
            .unwrap()
            .starts_with("198.18.0.64 and 2001:db8::40 answered")
    );
    assert!(step(&report, "pool near answers")["detail"].as_str().unwrap().contains(" and fd6b:"));
}

#[test]
#[ignore = "needs an engine"]
fn an_ipv6_cluster_comes_up() {
    let bed = Bed::new();
    converges(bed.lab("clusters: [{workers: 1, networking: {ipFamily: ipv6}, calico: {}, metallb: {}}]"));
    assert_eq!(bed.ok("kubectl get service kubernetes -o jsonpath={.spec.clusterIP}"), "fd00:10:96::1");
}

#[test]
#[ignore = "needs an engine"]
fn three_control_planes_outlive_one_and_a_restart_of_all() {
    let bed = Bed::new();
    converges(bed.shipped("ha.yaml"));
    bed.ok(&format!("docker stop --timeout 0 {}-control-plane", bed.name));
    bed.eventually("kubectl --request-timeout 3s create cm written-by-two");
    // Nothing of kindlab's takes part in this restart.
    bed.ok(&format!("docker restart --timeout 0 {}", bed.containers().join(" ")));
    bed.eventually("kubectl --request-timeout 3s get cm written-by-two");
    bed.ok("kindlab start");
    assert_eq!(bed.ok("kubectl get nodes -l node-role.kubernetes.io/control-plane -o name").lines().count(), 3);
    bed.down();
}

#[test]
#[ignore = "needs an engine"]
fn a_patch_a_mount_a_port_and_users_steps_work() {
    let (bed, port) = (Bed::new(), free_port());
    bed.write("shared/hello", "from the host");
    bed.lab(&format!(
        r#"
images: ['busybox:1.37']
clusters:
  - kubeadmConfigPatches: ['{{kind: ClusterConfiguration, apiVersion: kubeadm.k8s.io/v1beta4, apiServer: {{extraArgs: [{{name: service-node-port-range, value: 8000-8001}}]}}}}']
    containerdConfigPatches: ["[debug]\nlevel = 'warn'"]
    nodes:
      - labels: {{rack: a}}
        extraMounts: [{{hostPath: shared, containerPath: /shared, readOnly: true}}]
        extraPortMappings: [{{containerPort: 8000, hostPort: {port}, listenAddress: 127.0.0.1}}]
steps:
  - name: web
    apply:
      - {{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{type: NodePort, selector: &app {{app: web}}, ports: [{{port: 80, nodePort: 8000}}]}}}}
      - {{apiVersion: v1, kind: Pod, metadata: {{name: web, labels: *app}}, spec: {{nodeSelector: {{rack: a}}, containers: [{{name: web, image: 'busybox:1.37', command: [httpd, -f, -p, '80', -h, /etc]}}]}}}}
  - {{name: outside, needs: [web], wait: [{{http: 'http://127.0.0.1:{port}/passwd', contains: root}}, {{dns: web.default.svc.cluster.local}}]}}
  - {{name: inside, needs: [web], in: {name}-control-plane, wait: {{http: 'http://${{{{ nodes.{name}-control-plane.address }}}}:8000/passwd'}}}}
  - {{name: mounted, in: {name}-control-plane, run: 'cat /shared/hello && ! touch /shared/new && grep -q warn /etc/containerd/config.toml'}}"#,
        name = bed.name
    ));
    assert_eq!(step(&converges(&bed), "step mounted")["detail"], "from the host");
}
