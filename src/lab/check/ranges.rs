//! No two of a lab's address ranges may overlap.

use crate::lab::{
    Lab, Problems,
    cluster::{Cluster, IpFamily},
    entries,
    scalars::AddressRange,
};
use ipnet::IpNet;

pub fn check(lab: &Lab, problems: &mut Problems) {
    let mut ranges: Vec<(AddressRange, String, String)> = Vec::new();
    let networks = entries("networks", &lab.networks)
        .map(|(path, it)| (if lab.subnet.is_some() { String::new() } else { path }, it.name.clone(), it.subnet));
    for (path, name, subnet) in
        networks.chain(entries("links", &lab.links).map(|(path, it)| (path, it.network(), it.subnet)))
    {
        match subnet.map(|it| it.0) {
            Some(IpNet::V4(it)) if (8..=28).contains(&it.prefix_len()) => {
                ranges.push((IpNet::V4(it).into(), format!("{path}/subnet"), format!("network `{name}`")))
            }
            Some(other) => problems.add(
                format!("{path}/subnet"),
                format!("`{other}` cannot be a lab's network"),
                "give an IPv4 subnet from /8 to /28; kindlab adds IPv6 where it is needed",
            ),
            None => {}
        }
    }
    for (path, cluster) in entries("clusters", &lab.clusters).filter(|(_, it)| it.context.is_none()) {
        for (field, subnets) in
            [("podSubnet", &cluster.networking.pod_subnet.0), ("serviceSubnet", &cluster.networking.service_subnet.0)]
        {
            let path = format!("{path}/networking/{field}");
            families(cluster, subnets, &path, problems);
            ranges.extend(
                subnets.iter().map(|it| ((*it).into(), path.clone(), format!("the {field} of `{}`", cluster.name()))),
            );
        }
        sizes(cluster, &path, problems);
    }
    let mut pools = Vec::new();
    for (path, metallb) in
        entries("clusters", &lab.clusters).filter_map(|(path, it)| Some((path, it.metallb.as_ref()?)))
    {
        for (path, pool) in entries(&format!("{path}/metallb/pools"), &metallb.pools) {
            let each = entries(&format!("{path}/addresses"), &pool.addresses)
                .map(|(path, it)| (*it, path, format!("pool `{}`", pool.name)));
            // An L2 pool lies inside its network, and is checked against it elsewhere.
            if metallb.is_l2(pool) { pools.extend(each) } else { ranges.extend(each) }
        }
    }
    overlaps(ranges, problems);
    overlaps(pools, problems);
}

fn overlaps(mut ranges: Vec<(AddressRange, String, String)>, problems: &mut Problems) {
    ranges.sort_by_key(|(range, ..)| range.first);
    let mut furthest: Option<&(AddressRange, String, String)> = None;
    for entry @ (range, path, owner) in &ranges {
        if let Some((other, other_path, other_owner)) = furthest.filter(|it| it.0.overlaps(*range)) {
            // A pool is more likely the one to move, and a default has no line.
            let path = if other_path.contains("/pools/") && !path.contains("/pools/") { other_path } else { path };
            problems.add(path, format!("{owner}, `{range}`, overlaps {other_owner}, `{other}`"), "move one of the two");
        }
        furthest = furthest.filter(|it| it.0.last >= range.last).or(Some(entry));
    }
}

fn families(cluster: &Cluster, subnets: &[IpNet], path: &str, problems: &mut Problems) {
    let family = cluster.networking.ip_family;
    let fits = match subnets {
        // None was left, which has been reported.
        [] => true,
        [one] => family.has(one.addr()),
        [first, second] => family == IpFamily::Dual && first.addr().is_ipv4() != second.addr().is_ipv4(),
        _ => false,
    };
    if !fits {
        problems.add(
            path,
            "these subnets do not fit the cluster's `ipFamily`",
            "give one subnet of that family, or for `dual` one of each, joined by a comma",
        );
    }
}

/// Unless patched, the controller manager gives each node a /24 or a /64, from at most 65,536.
fn sizes(cluster: &Cluster, path: &str, problems: &mut Problems) {
    let mut patches =
        cluster.kubeadm_config_patches.iter().chain(cluster.nodes.iter().flat_map(|it| &it.kubeadm_config_patches));
    let patched = patches.any(|it| it.contains("node-cidr"))
        || cluster.kubeadm_json_patches.iter().any(|it| it.patch.contains("node-cidr"));
    for subnet in cluster.networking.pod_subnet.0.iter().filter(|_| !patched) {
        let per_node: u8 = if subnet.addr().is_ipv4() { 24 } else { 64 };
        let spare = per_node.checked_sub(subnet.prefix_len()).filter(|it| *it <= 16);
        // Other CNIs may not use the nodes' ranges at all.
        if spare.is_none_or(|bits| cluster.has_default_cni() && cluster.nodes.len() > 1 << bits) {
            let message =
                format!("`{subnet}` cannot be split into a /{per_node} for each of {} nodes", cluster.nodes.len());
            let bits = cluster.nodes.len().next_power_of_two().ilog2().max(8);
            problems.add(
                format!("{path}/networking/podSubnet"),
                message,
                format!("use a /{}", u32::from(per_node) - bits),
            );
        }
    }
    for subnet in cluster
        .networking
        .service_subnet
        .0
        .iter()
        .filter(|it| !(4..=20).contains(&(it.max_prefix_len() - it.prefix_len())))
    {
        problems.add(
            format!("{path}/networking/serviceSubnet"),
            format!("kubeadm refuses a Service range of the size of `{subnet}`"),
            format!("use a /{}", subnet.max_prefix_len() - 16),
        );
    }
}
