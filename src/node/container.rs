//! The containers of a kind cluster, as kind asks the engine for them.

use super::{API_PORT, Node, credentials};
use crate::{
    archive::File,
    engine::{Host, Listener, Spec},
    json::Json,
    lab::cluster::{Cluster, IpFamily, Mount, Propagation, Protocol, Role},
    templates,
};
use itertools::Itertools;
use serde_json::json;
use std::net::SocketAddr;

pub const CLUSTER_LABEL: &str = "io.x-k8s.kind.cluster";
pub const ROLE_LABEL: &str = "io.x-k8s.kind.role";

/// What nodes and the balancer share. `direct` lists the names and subnets that need no proxy.
fn common(spec: &mut Spec, cluster: &Cluster, role: &str, host: &Host, direct: &[String]) {
    spec.label(CLUSTER_LABEL, cluster.kind_name());
    spec.label(ROLE_LABEL, role);
    let cluster_names = [".svc", ".svc.cluster", ".svc.cluster.local"].map(String::from);
    spec.environment(
        host.proxy
            .environment(direct.iter().cloned().chain(cluster.ranges().map(|it| it.to_string())).chain(cluster_names)),
    );
    spec.environment(cluster.networking.dns_search.as_ref().map(|it| ("KIND_DNS_SEARCH".into(), it.join(" "))));
    if cluster.networking.ip_family != IpFamily::Ipv4 {
        spec.enable_ipv6();
    }
    let config = &mut spec.body["HostConfig"];
    if host.remaps_users {
        config["UsernsMode"] = "host".into();
    }
    // The kubelet's cAdvisor looks for the root file system's device.
    if host.needs_device_mapper {
        config["Binds"].append("/dev/mapper:/dev/mapper".into());
    }
    if host.rootless {
        config["Devices"] =
            json!([{"PathOnHost": "/dev/fuse", "PathInContainer": "/dev/fuse", "CgroupPermissions": "rwm"}]);
    }
}

/// The host ports that a node asks for.
pub fn listeners(node: &Node) -> Vec<Listener> {
    let networking = &node.cluster.networking;
    let mapped = node.settings.extra_port_mappings.iter().map(|it| Listener {
        address: it.listen_address.unwrap_or(networking.ip_family.wildcard()),
        host_port: it.host_port.map_or(0, |it| it.0),
        container_port: it.container_port.0 as u16,
        protocol: it.protocol,
    });
    // Behind a balancer, each control plane gets a loopback port of its own.
    let own = Listener { address: networking.ip_family.loopback(), host_port: 0, ..api_listener(node.cluster) };
    let api = if node.cluster.control_planes() > 1 { own } else { api_listener(node.cluster) };
    mapped.chain((node.settings.role == Role::ControlPlane).then_some(api)).collect()
}

pub fn api_listener(cluster: &Cluster) -> Listener {
    let host_port = cluster.networking.api_server_port.map_or(0, |it| it.0);
    Listener { address: cluster.networking.api_address(), host_port, container_port: API_PORT, protocol: Protocol::Tcp }
}

pub fn node(spec: &mut Spec, node: &Node, host: &Host, direct: &[String]) {
    common(spec, node.cluster, &node.settings.role.to_string(), host, direct);
    let snapshotter = "KIND_EXPERIMENTAL_CONTAINERD_SNAPSHOTTER";
    spec.environment(std::env::var(snapshotter).ok().map(|value| (snapshotter.into(), value)));
    spec.environment(
        (node.settings.role == Role::ControlPlane).then(|| ("KUBECONFIG".into(), credentials::ADMIN.into())),
    );
    spec.environment(host.podman.then(|| ("container".into(), "podman".into())));
    spec.listeners = listeners(node);
    // Pods' layers cannot be overlay mounts on top of the container's own overlay.
    spec.volume("/var", host.podman);
    let config = &mut spec.body["HostConfig"];
    config["Privileged"] = true.into();
    config["SecurityOpt"] = json!(["seccomp=unconfined", "apparmor=unconfined"]);
    config["Tmpfs"] = json!({"/tmp": "", "/run": ""});
    for bind in ["/lib/modules:/lib/modules:ro".into()].into_iter().chain(node.settings.extra_mounts.iter().map(bind)) {
        config["Binds"].append(bind.into());
    }
}

fn bind(mount: &Mount) -> String {
    let flags = [
        (mount.read_only, "ro"),
        (mount.selinux_relabel, "Z"),
        (mount.propagation == Propagation::Bidirectional, "rshared"),
        (mount.propagation == Propagation::HostToContainer, "rslave"),
    ];
    let options = flags.iter().filter(|(set, _)| *set).map(|(_, option)| option).join(",");
    format!("{}:{}:{options}", mount.host_path.display(), mount.container_path).trim_end_matches(':').into()
}

/// Returns the balancer's configuration. The control planes' addresses are fixed, so it needs no DNS and no reload.
pub fn balancer(spec: &mut Spec, planes: &[Node], host: &Host, direct: &[String]) -> File {
    let cluster = planes[0].cluster;
    common(spec, cluster, "external-load-balancer", host, direct);
    spec.listeners = vec![api_listener(cluster)];
    let servers = planes
        .iter()
        .map(|it| json!({"name": it.name, "address": SocketAddr::new(it.addresses[0], API_PORT)}))
        .collect_vec();
    let values = json!({"servers": servers, "ipv6": cluster.networking.ip_family != IpFamily::Ipv4});
    File::public("/usr/local/etc/haproxy/haproxy.cfg", templates::render("haproxy.cfg", &values))
}
