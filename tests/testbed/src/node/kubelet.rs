//! The kubelet's part: its flags, its Node and its endpoints.

use super::{
    api::{Api, now},
    credentials, https, pods, static_pods, until,
};
use crate::text;
use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};
use tokio::{net::TcpListener, sync::watch};

pub const CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// What the node's pods share.
pub struct Node {
    pub name: String,
    pub addresses: Vec<String>,
    pub api: Api,
    pub has_cni: watch::Sender<bool>,
    pub has_frr: watch::Sender<bool>,
}

pub async fn run() -> Result<Infallible> {
    let config: Value = serde_yaml::from_str(&std::fs::read_to_string(CONFIG)?)?;
    let flags = std::fs::read_to_string("/var/lib/kubelet/kubeadm-flags.env")?;
    let flags: HashMap<&str, &str> =
        flags.split(['"', ' ']).filter_map(|flag| flag.strip_prefix("--")?.split_once('=')).collect();
    std::fs::metadata(text(&config["authentication"]["x509"]["clientCAFile"]))
        .context("unable to load client CA file")?;
    credentials::check()?;
    let serving = rcgen::generate_simple_self_signed([])?;
    let tls = https::tls(serving.cert.pem().as_bytes(), serving.signing_key.serialize_pem().as_bytes())?;
    tokio::select! {
        ended = https::serve(TcpListener::bind("[::]:10248").await.or(TcpListener::bind("0.0.0.0:10248").await)?, None, |_, _| "ok".into()) => ended,
        ended = https::serve(TcpListener::bind("[::]:10250").await.or(TcpListener::bind("0.0.0.0:10250").await)?, Some(tls), container_logs) => ended,
        ended = static_pods::run(text(&config["staticPodPath"])) => ended,
        ended = join(&flags, text(&config["staticPodPath"])) => ended,
    }
}

fn container_logs(target: &str, _: &[u8]) -> String {
    let parts: Vec<_> = target.split('/').chain(["", "", ""]).collect();
    std::fs::read_to_string(super::pod::log_path(parts[2], parts[3])).unwrap_or_default()
}

async fn join(flags: &HashMap<&str, &str>, manifests: &str) -> Result<Infallible> {
    let hostname = std::fs::read_to_string("/proc/sys/kernel/hostname")?;
    let name = flags.get("hostname-override").copied().unwrap_or(hostname.trim()).to_owned();
    let node = Arc::new(Node {
        api: credentials::connect(&name).await?,
        addresses: flags.get("node-ip").context("no --node-ip")?.split(',').map(String::from).collect(),
        has_cni: watch::Sender::new(false),
        has_frr: watch::Sender::new(false),
        name,
    });
    let object = registration(&node, flags);
    until("register", || node.api.create("/api/v1/nodes", &object)).await;
    tokio::select! {
        ended = report(&node) => ended,
        ended = pods::run(&node) => ended,
        ended = static_pods::mirror(&node, manifests) => ended,
    }
}

fn registration(node: &Node, flags: &HashMap<&str, &str>) -> Value {
    let list = |flag: &str| flags.get(flag).copied().unwrap_or_default().split(',').filter(|it| !it.is_empty());
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let own =
        [("kubernetes.io/hostname", node.name.as_str()), ("kubernetes.io/os", "linux"), ("kubernetes.io/arch", arch)];
    let labels: Map<_, _> = list("node-labels")
        .filter_map(|it| it.split_once('='))
        .chain(own)
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    let taints = list("register-with-taints").filter_map(|it| it.split_once(':')).map(|(pair, effect)| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        json!({"key": key, "value": value, "effect": effect})
    });
    json!({
        "metadata": {"name": node.name, "labels": labels},
        "spec": {"providerID": flags.get("provider-id"), "taints": taints.collect::<Value>()},
        "status": status(node, false),
    })
}

fn status(node: &Node, ready: bool) -> Value {
    let resources = json!({"cpu": "16", "memory": "16Gi", "pods": "110", "ephemeral-storage": "100Gi"});
    let (verdict, reason, message) = match ready {
        true => ("True", "KubeletReady", "kubelet is posting ready status"),
        false => ("False", "KubeletNotReady", "container runtime network not ready: cni plugin not initialized"),
    };
    let addresses = node.addresses.iter().map(|it| json!({"type": "InternalIP", "address": it}));
    json!({
        "capacity": resources,
        "allocatable": resources,
        "addresses": addresses.chain([json!({"type": "Hostname", "address": node.name})]).collect::<Value>(),
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "nodeInfo": {"kubeletVersion": std::fs::read_to_string("/kind/version").unwrap_or_default().trim(), "operatingSystem": "linux"},
        "conditions": [{"type": "Ready", "status": verdict, "reason": reason, "message": message, "lastHeartbeatTime": now(), "lastTransitionTime": now()}],
    })
}

async fn report(node: &Node) -> Result<Infallible> {
    let path = format!("/api/v1/nodes/{}/status", node.name);
    let mut has_cni = node.has_cni.subscribe();
    loop {
        let mut status = status(node, *has_cni.borrow_and_update());
        // A strategic merge would fold a dual-stack node's two addresses into one.
        status["addresses"].as_array_mut().context("no addresses")?.push(json!({"$patch": "replace"}));
        let patch = json!({"status": status});
        until("report the node", || node.api.call("PATCH", &path, &patch)).await;
        let _ = tokio::time::timeout(Duration::from_secs(10), has_cni.changed()).await;
    }
}
