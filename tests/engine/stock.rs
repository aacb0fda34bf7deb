//! What only a real kubelet, containerd and add-ons can show. `scripts/test --stock` runs these.

use crate::bed::{Bed, is_stock};

const APP: &str = "
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
      containers: [{name: app, image: 'busybox:1.37', imagePullPolicy: Never, command: [sleep, 1d], volumeMounts: [{name: data, mountPath: /data}]}]";

#[test]
#[ignore = "needs stock images"]
fn a_volume_outlives_a_stop_and_a_restore_and_no_node_pulls() {
    assert!(is_stock());
    let bed = Bed::new();
    bed.write("app.yaml", APP);
    bed.lab("images: ['busybox:1.37']\nclusters: [{workers: 1, calico: {}, metallb: {}}]\nsteps: [{name: app, apply: app.yaml}]").up("");
    assert_eq!(bed.ok("kubectl get events -A --field-selector reason=Pulling -o name"), "");
    bed.ok("kubectl exec deploy/app -- sh -c 'echo saved >/data/mark'");
    bed.ok("kindlab snapshot save one");
    bed.ok("kindlab stop");
    bed.ok("kindlab start");
    assert_eq!(bed.eventually("kubectl exec deploy/app -- sh -c 'cat /data/mark && rm /data/mark'"), "saved\n");
    bed.ok("kindlab snapshot restore one");
    assert_eq!(bed.eventually("kubectl exec deploy/app -- cat /data/mark"), "saved\n");
}

#[test]
#[ignore = "needs stock images"]
fn containerd_pulls_from_the_local_registry_and_through_a_cache() {
    assert!(is_stock());
    let (bed, port) = (Bed::new(), crate::support::free_port());
    bed.lab(&format!("registry: {{port: {port}, caches: [docker.io]}}\nimages: ['busybox:1.37']\nclusters: [{{}}]"))
        .up("");
    bed.ok(&format!("docker tag busybox:1.37 localhost:{port}/app:1"));
    bed.ok(&format!("docker push localhost:{port}/app:1"));
    bed.exec("control-plane", &format!("crictl pull localhost:{port}/app:1; crictl pull busybox:1.36"));
    assert!(
        bed.exec("control-plane", &format!("curl -s http://{}-cache-docker-io:5000/v2/_catalog", bed.name))
            .contains("library/busybox")
    );
}

#[test]
#[ignore = "needs stock images"]
fn each_pinned_version_and_each_proxy_mode_comes_up() {
    assert!(is_stock());
    for (version, mode) in ["1.31", "1.32", "1.33", "1.34", "1.35", "1.36", "1.37"]
        .into_iter()
        .zip(["iptables", "ipvs", "nftables"].into_iter().cycle())
    {
        let bed = Bed::new();
        bed.lab(&format!(
            "clusters: [{{kubernetes: '{version}', workers: 1, networking: {{kubeProxyMode: {mode}}}, metallb: {{}}}}]"
        ))
        .up("");
        assert!(bed.ok("kubectl logs -n kube-system daemonset/kube-proxy").contains(&format!("Using {mode} Proxier")));
    }
}

#[test]
#[ignore = "needs stock images"]
fn metrics_server_reports_on_a_node() {
    assert!(is_stock());
    let bed = Bed::new();
    bed.lab("clusters: [{addons: [metrics-server]}]").up("");
    bed.eventually("kubectl top nodes");
}

#[test]
#[ignore = "needs a kernel with netem"]
fn a_delay_slows_a_connection_and_is_listed() {
    let bed = Bed::new();
    bed.lab("subnet: 10.79.0.0/24\nrouters: [{name: r, asn: 1}]\nhosts: [{name: a}]").up("");
    assert_eq!(bed.json("kindlab fault delay 700ms a"), serde_json::json!(["delay 700ms a"]));
    let connect = "kindlab exec a -- timeout 0.5 bash -c 'exec 3<>/dev/tcp/10.79.0.2/179 || :'";
    assert_ne!(bed.run(connect).code, 0);
    bed.ok("kindlab fault heal");
    bed.ok(connect);
}
