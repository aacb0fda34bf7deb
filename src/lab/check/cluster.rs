//! A cluster's nodes, ports and versions.

use crate::lab::{
    Lab, Problems,
    calico::Encapsulation,
    cluster::{Cluster, Protocol, Role},
    entries,
    versions::{self, Minor, Release},
};
use regex::Regex;
use std::{collections::HashMap, net::IpAddr, sync::LazyLock};

static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let word = "[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?";
    Regex::new(&format!("^([a-z0-9.-]+/)?{word}=({word})?$")).expect("a valid pattern")
});

pub fn check(lab: &Lab, cluster: &Cluster, path: &str, problems: &mut Problems) {
    add_ons(cluster, path, problems);
    if cluster.context.is_some() {
        let makes = !cluster.nodes.is_empty()
            || cluster.workers.is_some()
            || cluster.kubernetes.is_some()
            || !cluster.feature_gates.is_empty()
            || !cluster.runtime_config.is_empty()
            || !cluster.kubeadm_config_patches.is_empty()
            || !cluster.containerd_config_patches.is_empty();
        if makes {
            problems.add(
                format!("{path}/context"),
                "a cluster with `context` exists already, so it takes no node settings",
                "remove them, or remove `context`",
            );
        }
        if cluster.context.as_deref() == Some("") {
            problems.add(
                format!("{path}/context"),
                "`context` is empty",
                "name a context: kindlab never falls back to the current one",
            );
        }
        return;
    }
    if cluster.control_planes() == 0 {
        problems.add(format!("{path}/nodes"), "no node is a control plane", "add `{role: control-plane}`");
    }
    let balancer = (cluster.control_planes() > 1).then(|| format!("{}-external-load-balancer", cluster.kind_name()));
    if let Some(name) = cluster.named_nodes().map(|(name, _)| name.to_string()).chain(balancer).find(|it| it.len() > 63)
    {
        problems.add(
            format!("{path}/name"),
            format!("host name `{name}` is longer than 63 characters"),
            format!("shorten the cluster's name by {}", name.len() - 63),
        );
    }
    for (path, node) in entries(&format!("{path}/nodes"), &cluster.nodes) {
        problems.known(format!("{path}/network"), "network", node.network(), lab.networks.iter().map(|it| &it.name));
        for (key, value) in &node.labels {
            if !LABEL.is_match(&format!("{key}={value}")) {
                problems.add(
                    format!("{path}/labels/{key}"),
                    format!("`{key}={value}` is not a valid label"),
                    "use up to 63 letters and digits, with `-`, `_` or `.` between them",
                );
            } else if is_reserved(key) {
                problems.add(
                    format!("{path}/labels"),
                    format!("the kubelet refuses to start with label `{key}`"),
                    "use a prefix outside `kubernetes.io` and `k8s.io`, or label the node in a step",
                );
            }
        }
        let mounts = entries(&format!("{path}/extraMounts"), &node.extra_mounts);
        for (path, mount) in
            mounts.clone().filter(|(_, it)| !it.container_path.starts_with('/') || it.container_path.contains(':'))
        {
            problems.add(
                path,
                format!("`{}` is not an absolute path without `:`", mount.container_path),
                "start `containerPath` with `/`",
            );
        }
        problems.unique("mount point", mounts.map(|(path, it)| (path, it.container_path.trim_end_matches('/'))));
    }
    skew(cluster, path, problems);
}

/// The kubelet may set only a few labels in Kubernetes' own domains.
fn is_reserved(key: &str) -> bool {
    let Some((domain, name)) = key.split_once('/') else { return false };
    let within = |parent: &str| domain == parent || domain.ends_with(&format!(".{parent}"));
    let allowed = match domain {
        "kubernetes.io" | "beta.kubernetes.io" => matches!(name, "hostname" | "os" | "arch" | "instance-type"),
        "topology.kubernetes.io" | "failure-domain.beta.kubernetes.io" => matches!(name, "zone" | "region"),
        _ => within("node.kubernetes.io") || within("kubelet.kubernetes.io"),
    };
    (within("kubernetes.io") || within("k8s.io")) && !allowed
}

fn skew(cluster: &Cluster, path: &str, problems: &mut Problems) {
    let versions = entries(&format!("{path}/nodes"), &cluster.nodes)
        .filter_map(|(path, it)| Some((path, it.role, Minor::of(it.image())?)));
    let planes = || versions.clone().filter(|(_, role, _)| *role == Role::ControlPlane).map(|(.., it)| it);
    let (Some(oldest), Some(newest)) = (planes().min(), planes().max()) else { return };
    for (path, role, version) in versions.clone() {
        let (lag, hint) = match role {
            Role::ControlPlane => (1, "keep control planes within one minor version"),
            Role::Worker => {
                (3, "a worker may be up to three minor versions older than the control plane, and never newer")
            }
        };
        if version.0 + lag < newest.0 || (role == Role::Worker && version > oldest) {
            problems.add(
                format!("{path}/image"),
                format!("Kubernetes {version} is too far from the control plane's {newest}"),
                hint,
            );
        }
    }
}

fn add_ons(cluster: &Cluster, path: &str, problems: &mut Problems) {
    let mut release = |name: &str, table: &[Release], number: &Option<String>| {
        let found = versions::release(table, number.as_deref());
        if found.is_none() {
            problems.add(
                format!("{path}/{name}/version"),
                format!("this version of {name} is not pinned"),
                format!("choose from {}", crate::error::quoted(table.iter().map(|it| it.0))),
            );
        }
        found
    };
    cluster.calico.as_ref().and_then(|it| release("calico", &versions::CALICO, &it.version));
    let metallb = cluster
        .metallb
        .as_ref()
        .and_then(|it| Some((release("metallb", &versions::METALLB, &it.version)?.0, !it.peers.is_empty())));
    if metallb == Some(("0.15.3", true)) && cluster.nodes.iter().any(|it| Minor::of(it.image()) >= Some(Minor(36))) {
        problems.add(
            format!("{path}/metallb/version"),
            "Kubernetes 1.36 and later refuse every BGPPeer of MetalLB 0.15.3",
            "use MetalLB 0.16.1, or `kubernetes: 1.35`",
        );
    }
    if cluster.calico.as_ref().is_some_and(|it| it.encapsulation == Encapsulation::Ipip)
        && cluster.networking.ip_family == crate::lab::cluster::IpFamily::Ipv6
    {
        problems.add(format!("{path}/calico/encapsulation"), "IPIP carries only IPv4", "use `vxlan` or `none`");
    }
}

/// Two listeners clash if they share a port and protocol, and an address or a wildcard.
pub fn host_ports(lab: &Lab, problems: &mut Problems) {
    let mut listeners: Vec<(String, IpAddr, i64, Protocol)> = Vec::new();
    listeners.extend(
        lab.registry
            .as_ref()
            .and_then(|it| it.local_port())
            .map(|port| ("registry/port".into(), [127, 0, 0, 1].into(), port.into(), Protocol::Tcp)),
    );
    for (path, cluster) in entries("clusters", &lab.clusters) {
        let networking = &cluster.networking;
        listeners.extend(
            networking.api_server_port.map(|port| {
                (format!("{path}/networking/apiServerPort"), networking.api_address(), port.0, Protocol::Tcp)
            }),
        );
        for (path, node) in entries(&format!("{path}/nodes"), &cluster.nodes) {
            for (path, it) in entries(&format!("{path}/extraPortMappings"), &node.extra_port_mappings) {
                listeners.push((
                    path,
                    it.listen_address.unwrap_or(networking.ip_family.wildcard()),
                    it.host_port.map_or(0, |it| it.0),
                    it.protocol,
                ));
            }
        }
    }
    let mut by_port: HashMap<String, Vec<(&String, IpAddr)>> = HashMap::new();
    for (path, address, port, protocol) in listeners.iter().filter(|it| it.2 > 0) {
        let port = format!("{port}/{protocol}");
        let earlier = by_port.entry(port.clone()).or_default();
        if let Some((first, _)) =
            earlier.iter().find(|(_, other)| other == address || other.is_unspecified() || address.is_unspecified())
        {
            problems.unique("host port", [(first.to_string(), &port), (path.clone(), &port)]);
        }
        earlier.push((path, *address));
    }
}
