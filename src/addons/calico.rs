//! Calico.

use super::{Addon, edit};
use crate::{
    download::Download,
    json::Json,
    lab::{
        Name,
        calico::{Calico, Encapsulation},
        cluster::{Cluster, IpFamily, NETWORK_LABEL, ProxyMode},
        scalars::Asn,
        versions,
    },
    object::Object,
};
use serde_json::{Value, json};
use std::net::IpAddr;

pub const ADDON: Addon = Addon { name: "calico", manifest, adapt };
pub const DEFAULT_ASN: i64 = 64_512;

fn manifest(cluster: &Cluster) -> Option<Download> {
    let calico = cluster.calico.as_ref()?;
    let (version, [bird, vxlan]) = versions::release(&versions::CALICO, calico.version.as_deref())?;
    let (file, sha256) =
        if calico.encapsulation == Encapsulation::Vxlan { ("calico-vxlan", vxlan) } else { ("calico", bird) };
    Some(Download::pinned(
        format!("https://raw.githubusercontent.com/projectcalico/calico/v{version}/manifests/{file}.yaml"),
        sha256,
    ))
}

fn mode(calico: &Calico, of: Encapsulation) -> &'static str {
    // Upstream's `CrossSubnet` would never encapsulate between nodes on one network.
    if calico.encapsulation == of { "Always" } else { "Never" }
}

/// The pod range is left for Calico to read from kubeadm's ConfigMap, where a patch may have changed it.
#[expect(clippy::ptr_arg, reason = "other add-ons add objects")]
fn adapt(cluster: &Cluster, objects: &mut Vec<Object>) {
    let Some(calico) = &cluster.calico else { return };
    let (family, vxlan) = (cluster.networking.ip_family, mode(calico, Encapsulation::Vxlan));
    let mut variables = vec![
        ("CALICO_IPV4POOL_IPIP", mode(calico, Encapsulation::Ipip)),
        ("CALICO_IPV4POOL_VXLAN", vxlan),
        ("CALICO_IPV6POOL_VXLAN", vxlan),
        ("IP_AUTODETECTION_METHOD", "kubernetes-internal-ip"),
    ];
    if cluster.context.is_none() {
        // Left to find out, Felix restarts once kube-proxy has written its rules.
        variables.push((
            "FELIX_NFTABLESMODE",
            if cluster.networking.kube_proxy_mode == ProxyMode::Nftables { "Enabled" } else { "Disabled" },
        ));
    }
    if family != IpFamily::Ipv4 {
        variables.extend([
            ("IP6", "autodetect"),
            ("IP6_AUTODETECTION_METHOD", "kubernetes-internal-ip"),
            ("FELIX_IPV6SUPPORT", "true"),
            ("CALICO_IPV6POOL_NAT_OUTGOING", "true"),
        ]);
        let ipam =
            format!(r#""type": "calico-ipam", "assign_ipv4": "{}", "assign_ipv6": "true""#, family == IpFamily::Dual);
        for config in objects.iter_mut().filter(|it| it.kind() == "ConfigMap" && it.name() == "calico-config") {
            let network = &mut config.value["data"]["cni_network_config"];
            *network = network.text().replace(r#""type": "calico-ipam""#, &ipam).into();
        }
    }
    if family == IpFamily::Ipv6 {
        variables.extend([("IP", "none"), ("CALICO_ROUTER_ID", "hash"), ("NO_DEFAULT_POOLS", "true")]);
    }
    for container in edit::container(objects, "calico-node") {
        variables.iter().for_each(|(name, value)| edit::set_variable(container, name, value));
        for probe in ["livenessProbe", "readinessProbe"].into_iter().filter(|_| family == IpFamily::Ipv6) {
            container[probe]["exec"]["command"]
                .items_mut()
                .iter_mut()
                .for_each(|it| *it = it.text().replace("-bird-", "-bird6-").into());
        }
    }
    edit::hasten_probes(objects);
}

/// A router as Calico's nodes on one network see it.
pub struct Peering {
    pub router: Name,
    pub address: IpAddr,
    pub asn: Asn,
    /// Set if the cluster spans networks.
    pub network: Option<Name>,
}

/// Calico's own objects, which must be there before its pods.
pub fn resources(cluster: &Cluster, peerings: &[Peering]) -> Vec<Object> {
    let Some(calico) = &cluster.calico else { return Vec::new() };
    let resource = |kind, name: &str, spec: Value| {
        Object::new("crd.projectcalico.org/v1", kind, None, name, json!({"spec": spec}))
    };
    // Without IPv4, calico-node never reads the variable for its IPv6 pool's encapsulation.
    let pools = cluster.networking.pod_subnet.0.iter().filter(|_| cluster.networking.ip_family == IpFamily::Ipv6).map(|range| {
        resource("IPPool", "default-ipv6-ippool", json!({
            "cidr": range, "blockSize": 122, "vxlanMode": mode(calico, Encapsulation::Vxlan), "ipipMode": "Never",
            "natOutgoing": true, "nodeSelector": "all()", "allowedUses": ["Workload", "Tunnel"],
        }))
    });
    let configuration = calico.as_number.map(|asn| resource("BGPConfiguration", "default", json!({"asNumber": asn})));
    let peers = peerings.iter().map(|it| {
        let name = format!("{}-{}", it.router, it.address.to_string().replace([':', '.'], "-"));
        let selector = it.network.as_ref().map(|network| format!("{NETWORK_LABEL} == '{network}'"));
        resource("BGPPeer", &name, json!({"peerIP": it.address, "asNumber": it.asn, "nodeSelector": selector}))
    });
    pools.chain(configuration).chain(peers).collect()
}
