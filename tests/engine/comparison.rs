//! What kindlab asks of the engine and of a node, against what unmodified kind asks. `docs/kind.md` lists the differences.

use crate::bed::Bed;
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

/// Without what is unset or zero, which the docker CLI spells out and bollard leaves out.
fn compact(value: &Value) -> Value {
    let is_set = |it: &Value| {
        ![json!(null), json!(false), json!(0), json!(""), json!([]), json!([0, 0]), json!({})].contains(it)
    };
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| (key.clone(), compact(it)))
            .filter(|(key, it)| key.contains('/') || is_set(it))
            .collect(),
        other => other.clone(),
    }
}

fn sorted(list: &Value, keep: impl Fn(&str) -> bool) -> Value {
    json!(
        list.as_array().into_iter().flatten().filter_map(Value::as_str).filter(|it| keep(it)).collect::<BTreeSet<_>>()
    )
}

/// A create request, but for the listed differences.
fn container(request: &Value, fixed_ports: &str) -> Value {
    let mut body = compact(request);
    let edits = json!({
        // kindlab has a network of its own, with planned addresses.
        "NetworkingConfig": null,
        "Labels": {"io.kindlab.lab": null, "io.kindlab.purpose": null, "io.kindlab.settings": null},
        // kind passes this one's name even when it is unset.
        "Env": sorted(&body["Env"], |it| it.contains('=')),
        "HostConfig": {"NetworkMode": null, "MemorySwappiness": null, "Binds": sorted(&body["HostConfig"]["Binds"], |_| true)},
    });
    json_patch::merge(&mut body, &edits);
    let bindings =
        body["HostConfig"].get_mut("PortBindings").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    for binding in bindings
        .filter_map(Value::as_array_mut)
        .flatten()
        .filter(|it| !fixed_ports.contains(&format!(": {}", it["HostPort"].as_str().unwrap())))
    {
        binding["HostPort"] = "a free one".into();
    }
    if body["Labels"]["io.x-k8s.kind.role"] == "external-load-balancer" {
        // It is HAProxy with a fixed configuration, and comes back with the engine.
        json_patch::merge(&mut body, &json!({"Image": null, "Cmd": null, "HostConfig": {"RestartPolicy": null}}));
    }
    compact(&body)
}

/// kubeadm's documents, but for the listed differences.
fn documents(text: &str) -> Vec<Value> {
    fn settle(value: &Value) -> Value {
        match value {
            Value::Object(fields) => fields
                .iter()
                .map(|(key, it)| (key.clone(), if key == "token" { "its own".into() } else { settle(it) }))
                .collect(),
            Value::Array(flags) if flags.iter().all(|it| it.get("value").is_some()) => {
                flags.iter().map(|it| (it["name"].as_str().unwrap(), settle(&it["value"]))).collect()
            }
            Value::Array(elements) => elements.iter().map(settle).collect(),
            // Node addresses come from different networks, and kind lists labels in no order.
            Value::String(text) => {
                let part = |it: &str| match it.parse::<std::net::IpAddr>() {
                    Ok(address)
                        if ["172.", "192.168.", "10.10", "fc00:", "fd6b:"]
                            .iter()
                            .any(|start| it.starts_with(start)) =>
                    {
                        format!("node address, IPv4: {}", address.is_ipv4())
                    }
                    _ => it.into(),
                };
                let mut parts: Vec<_> = text.split(',').map(part).collect();
                text.contains('=').then(|| parts.sort());
                parts.join(",").into()
            }
            other => other.clone(),
        }
    }
    serde_saphyr::from_multiple::<Value>(text).unwrap().iter().map(|it| compact(&settle(it))).collect()
}

/// Each container's request, and each node's kubeadm documents and containerd configuration.
pub fn outcome(bed: &Bed, calls: &[Value]) -> Value {
    let config = bed.read("kind.yaml");
    let describe = |call: &Value| {
        let name = call["body"]["Hostname"].as_str().unwrap().to_owned();
        let file = |path: &str| bed.run(&format!("sh -c 'docker cp {name}:{path} - | tar -xO'")).stdout;
        let is_node = !name.ends_with("balancer");
        let containerd = is_node.then(|| toml::from_str::<Value>(&file("/etc/containerd/config.toml")).unwrap());
        let described = json!({"container": container(&call["body"], &config), "kubeadm": is_node.then(|| documents(&file("/kind/kubeadm.conf"))), "containerd": containerd});
        (name, described)
    };
    calls.iter().filter(|it| it["path"] == "/containers/create").map(describe).collect()
}

/// The JSON patch from kind's outcome to kindlab's.
pub fn differences(theirs: &Value, ours: &Value) -> Vec<Value> {
    json!(json_patch::diff(theirs, ours)).as_array().unwrap().clone()
}

#[test]
#[ignore = "needs the test-bed"]
fn containers_files_commands_and_objects_equal_kinds() {
    let mut bed = Bed::new();
    bed.write("kind.yaml", "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4, nodes: [{role: control-plane}, {role: worker, labels: {a: b}}, {role: worker}]}");
    let image = std::env::var("NODE_IMAGE").unwrap();
    bed.sandbox.environment.push(("KIND_EXPERIMENTAL_DOCKER_NETWORK", bed.name.clone().into()));
    let observe = |bed: &Bed| {
        let calls = bed.calls();
        bed.ok("kubectl wait --for=condition=Ready nodes --all");
        let objects = bed.ok("kubectl get -A clusterroles,clusterrolebindings,roles,rolebindings,configmaps,services,deployments,daemonsets,storageclasses -o name");
        // The controller manager makes these at its own pace.
        let objects: BTreeSet<_> = objects.lines().filter(|it| !it.ends_with("kube-root-ca.crt")).collect();
        let state = json!({
            "objects": objects,
            "nodes": bed.ok(r#"kubectl get nodes -o 'jsonpath={..labels}{..taints[?(@.key!="node.kubernetes.io/not-ready")].key}{..providerID}'"#),
            "kubeadm's ConfigMaps": bed.ok("kubectl get -n kube-system cm kubeadm-config kubelet-config kube-proxy coredns -o jsonpath={.items[*].data}"),
            "files": (["control-plane", "worker"].map(|it| bed.ok(&format!("docker exec {}-{it} sh -c 'find /etc/kubernetes /var/lib/kubelet ! -type d -exec stat -c \"%n %a\" {{}} + | sort'", bed.name)))),
        });
        (json!({"nodes": outcome(bed, &calls), "cluster": state}), calls)
    };
    bed.ok(&format!("kind create cluster --config kind.yaml --image {image}"));
    let (mut theirs, _) = observe(&bed);
    bed.ok("kind delete cluster");
    bed.sandbox.environment.pop();
    bed.calls();
    bed.up(&format!("-f kind.yaml --image {image}"));
    let (ours, calls) = observe(&bed);
    // The stand-in, unlike the kubelet, keeps its first certificate and leaves its mode to the umask.
    for (index, files) in ours["cluster"]["files"].as_array().unwrap().iter().enumerate() {
        let lines = |it: &Value| {
            it.as_str()
                .unwrap()
                .lines()
                .filter(|it| !it.contains("kubelet-client-") && !it.contains("kubelet.conf"))
                .map(String::from)
                .collect::<Vec<_>>()
        };
        assert_eq!(lines(files), lines(&theirs["cluster"]["files"][index]));
    }
    theirs["cluster"]["files"] = ours["cluster"]["files"].clone();
    assert_eq!(differences(&theirs, &ours), [Value::Null; 0], "kind's: {theirs:#}");

    let commands = calls
        .iter()
        .filter_map(|it| it["body"]["Cmd"].as_array())
        .map(|it| it.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
    let kubeadm = regex::Regex::new(r"kubeadm( [a-z][a-z-]+)+").unwrap();
    let phases: BTreeSet<_> =
        commands.flat_map(|it| kubeadm.find_iter(&it).map(|it| it.as_str().to_owned()).collect::<Vec<_>>()).collect();
    insta::assert_snapshot!(phases.into_iter().collect::<Vec<_>>().join("\n"), @r"
    kubeadm init phase addon coredns
    kubeadm init phase addon kube-proxy
    kubeadm init phase bootstrap-token
    kubeadm init phase control-plane apiserver
    kubeadm init phase control-plane controller-manager
    kubeadm init phase control-plane scheduler
    kubeadm init phase etcd local
    kubeadm init phase kubelet-start
    kubeadm init phase upload-config all
    kubeadm join
    ");
}
