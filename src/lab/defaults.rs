//! Fills in all that a lab file may leave out, but for addresses on its networks.

use super::{
    Lab, Name, Overrides, Problems,
    cluster::{Cluster, IpFamily, NETWORK_LABEL, Node, Role},
    metallb::*,
    scalars::{Span, Within},
    topology::{Fabric, Network},
    versions,
};
use crate::error::suggest;
use ipnet::IpNet;
use serde_json::Value;
use std::{collections::HashSet, sync::Arc, time::Duration};

const FIRST_PRIVATE_ASN: i64 = 64_512;

pub fn fill(lab: &mut Lab, overrides: &Overrides, problems: &mut Problems) {
    names(lab, overrides.name.as_ref());
    vars(lab, &overrides.vars, problems);
    if lab.networks.is_empty() {
        lab.networks.push(Network { name: Name::derived("default"), subnet: lab.subnet });
    } else if lab.subnet.is_some() {
        problems.add("subnet", "`subnet` and `networks` are both given", "move the subnet into its network");
    }
    if let Some(port) = overrides.registry {
        let registry = lab.registry.get_or_insert_default();
        (registry.local, registry.port) = (Some(true), Some(Within(port.into())));
    }
    let first = lab.networks[0].name.clone();
    for router in &mut lab.routers {
        router.networks.get_or_insert_with(|| if lab.networks.len() == 1 { vec![first.clone()] } else { Vec::new() });
    }
    for host in &mut lab.hosts {
        host.network.get_or_insert_with(|| first.clone());
    }
    lab.fabric = Arc::new(Fabric::of(lab));
    let given =
        lab.clusters.iter().flat_map(Cluster::ranges).chain(lab.networks.iter().filter_map(|it| Some(it.subnet?.0)));
    let mut spare = spare_ranges(&given.filter(|_| lab.clusters.len() > 1).collect::<Vec<_>>());
    let routers: HashSet<_> = lab.routers.iter().map(|it| it.asn.0).collect();
    let free_asns = (FIRST_PRIVATE_ASN..).filter(|it| !routers.contains(it));
    for ((index, cluster), asn) in lab.clusters.iter_mut().enumerate().zip(free_asns) {
        cluster.addons.extend(overrides.addons.clone());
        if overrides.calico {
            cluster.calico.get_or_insert_default();
        }
        if overrides.metallb {
            cluster.metallb.get_or_insert_default();
        }
        if cluster.context.is_none() {
            nodes(cluster, overrides, &first, &format!("clusters/{index}"), problems);
            ranges(cluster, &mut spare, index, problems);
        }
        if let Some(metallb) = &mut cluster.metallb {
            complete(metallb, asn, cluster.networking.ip_family);
        }
    }
}

pub fn names(lab: &mut Lab, flag: Option<&Name>) {
    let only = lab.clusters.first().filter(|_| lab.clusters.len() == 1).and_then(|it| it.name.clone());
    let written = lab.name.clone().or(only).unwrap_or_else(|| Name::derived("kind"));
    let several = lab.clusters.len() > 1;
    for cluster in &mut lab.clusters {
        let name = cluster.name.get_or_insert_with(|| written.clone());
        // Renamed, a lab must not clash with itself under its old name. Istio's topologies have none.
        cluster.kind_name = match flag.filter(|it| **it != written) {
            Some(flag) if !several => Some(flag.clone()),
            Some(flag) if !lab.kind.is_empty() => Some(Name::derived(format!("{flag}-{name}"))),
            _ => None,
        };
    }
    lab.name = Some(flag.cloned().unwrap_or(written));
}

/// A value from `--set` takes the type of the one that it replaces.
fn vars(lab: &mut Lab, set: &[(String, String)], problems: &mut Problems) {
    for (name, text) in set {
        let typed = serde_json::from_str::<Value>(text).ok();
        match lab.vars.get_mut(name) {
            Some(old) if old.is_string() || old.is_null() => *old = text.as_str().into(),
            Some(old) => match typed.filter(|new| std::mem::discriminant(new) == std::mem::discriminant(old)) {
                Some(new) => *old = new,
                None => problems.add(
                    format!("vars/{name}"),
                    format!("`--set {name}` does not have this value's type"),
                    "write it as JSON of the same type",
                ),
            },
            None => problems.add("vars", format!("`--set {name}` names no variable"), suggest(name, lab.vars.keys())),
        }
    }
}

fn nodes(cluster: &mut Cluster, overrides: &Overrides, first_network: &Name, path: &str, problems: &mut Problems) {
    if cluster.workers.is_some() && cluster.nodes.iter().any(|it| it.role == Role::Worker) {
        problems.add(
            format!("{path}/workers"),
            "`workers` is given, and `nodes` has workers too",
            "keep one of the two",
        );
    }
    if cluster.nodes.is_empty() {
        cluster.nodes.push(Node::default());
    }
    if let Some(workers) = overrides.workers.map(i64::from).or(cluster.workers.map(|it| it.0)) {
        let (mut listed, planes): (Vec<_>, Vec<_>) = cluster.nodes.drain(..).partition(|it| it.role == Role::Worker);
        listed.resize(workers as usize, Node { role: Role::Worker, ..Node::default() });
        cluster.nodes = [planes, listed].concat();
    }
    let image = versions::node_image(cluster.kubernetes).or_else(|| {
        let known = versions::node_images().filter_map(|it| Some(versions::Minor::of(&it)?.to_string()));
        problems.add(
            format!("{path}/kubernetes"),
            "no node image is pinned for this version",
            format!("name an image, or choose from {}", crate::error::quoted(known)),
        );
        versions::node_image(None)
    });
    for node in &mut cluster.nodes {
        node.has_pinned_image = overrides.image.is_none() && node.image.is_none();
        node.image = overrides.image.clone().or(node.image.take()).or(image.clone());
        node.network.get_or_insert_with(|| cluster.network.as_ref().unwrap_or(first_network).clone());
    }
    if cluster.nodes.iter().any(|it| it.network != cluster.nodes[0].network) {
        for node in &mut cluster.nodes {
            node.labels.insert(NETWORK_LABEL.into(), node.network().to_string());
        }
    }
}

/// For pods and for Services, and in each for both families: kind's ranges and those below them, last first.
fn spare_ranges(given: &[IpNet]) -> [[Vec<IpNet>; 2]; 2] {
    [(117..=244, 56), (0..=96, 112)].map(|(numbers, length)| {
        let (ipv4, ipv6) =
            (numbers.clone().map(|it| format!("10.{it}.0.0/16")), numbers.map(|it| format!("fd00:10:{it}::/{length}")));
        [ipv4.collect::<Vec<_>>(), ipv6.collect()].map(|all| {
            let all = all.iter().map(|it| it.parse::<IpNet>().expect("a valid range"));
            all.filter(|it| !given.iter().any(|other| other.contains(it) || it.contains(other))).collect()
        })
    })
}

fn ranges(cluster: &mut Cluster, spare: &mut [[Vec<IpNet>; 2]; 2], index: usize, problems: &mut Problems) {
    let networking = &mut cluster.networking;
    let used = [networking.ip_family != IpFamily::Ipv6, networking.ip_family != IpFamily::Ipv4];
    let fields = [("podSubnet", &mut networking.pod_subnet.0), ("serviceSubnet", &mut networking.service_subnet.0)];
    for ((field, ranges), spare) in fields.into_iter().zip(spare).filter(|((_, ranges), _)| ranges.is_empty()) {
        match spare.iter_mut().zip(used).filter(|(_, used)| *used).map(|(it, _)| it.pop()).collect() {
            Some(picked) => *ranges = picked,
            None => problems.add(
                format!("clusters/{index}"),
                format!("no default `{field}` is left for this cluster"),
                "give it one under `networking`",
            ),
        }
    }
}

fn complete(metallb: &mut MetalLb, asn: i64, family: IpFamily) {
    let numbered = |stem: &str, index: usize| {
        Name::derived(if index == 0 { stem.into() } else { format!("{stem}-{}", index + 1) })
    };
    if metallb.pools.is_empty() {
        let name = Name::derived("default");
        metallb.pools.push(Pool {
            name,
            labels: Default::default(),
            addresses: Vec::new(),
            auto_assign: None,
            avoid_buggy_ips: None,
            service_allocation: None,
        });
    }
    if metallb.bgp_advertisements.is_empty() {
        let pools: Vec<_> = metallb.pools.iter().filter(|it| !metallb.is_l2(it)).map(|it| it.name.clone()).collect();
        if metallb.peers.is_empty() && metallb.l2_advertisements.is_empty() {
            metallb.l2_advertisements.push(L2Advertisement { ip_address_pools: pools, ..Default::default() });
        } else if !metallb.peers.is_empty() && !pools.is_empty() {
            metallb.bgp_advertisements.push(BgpAdvertisement { ip_address_pools: pools, ..Default::default() });
        }
    }
    for (index, it) in metallb.l2_advertisements.iter_mut().enumerate() {
        it.name.get_or_insert_with(|| numbered("l2", index));
    }
    for (index, it) in metallb.bgp_advertisements.iter_mut().enumerate() {
        it.name.get_or_insert_with(|| numbered("bgp", index));
    }
    let ipv6 = metallb.uses_ipv6(family);
    let needed = if metallb.needs_frr(ipv6).is_some() { Mode::FrrK8s } else { Mode::Native };
    let mode = *metallb.mode.get_or_insert(needed);
    let asn = metallb.peers.iter().find_map(|it| it.my_asn).unwrap_or(Within(asn));
    for (index, peer) in metallb.peers.iter_mut().enumerate() {
        peer.name.get_or_insert_with(|| peer.router.clone().unwrap_or_else(|| numbered("peer", index)));
        peer.my_asn.get_or_insert(asn);
        if mode == Mode::FrrK8s && peer.router.is_some() {
            // FRR would wait 30 s after a first attempt that came too early.
            peer.connect_time.get_or_insert(Span(Duration::from_secs(1)));
        }
    }
}
