//! MetalLB's pools and advertisements: what its webhook refuses, and what it lets through to fail in silence.

use crate::lab::{
    Lab, Problems,
    cluster::{CONTROL_PLANE_LABEL, Cluster, Labels, Role},
    entries,
    metallb::{BgpAdvertisement, MetalLb, Pool},
    scalars::AddressRange,
    selector::{Operator, Selector, selects},
};
use itertools::Itertools;

pub fn check(lab: &Lab, cluster: &Cluster, metallb: &MetalLb, path: &str, problems: &mut Problems) {
    let pools = entries(&format!("{path}/pools"), &metallb.pools);
    problems.unique("pool name", pools.clone().map(|(path, it)| (path, &it.name)));
    for (path, pool) in pools {
        announced(cluster, metallb, pool, &path, problems);
        if metallb.is_l2(pool) && cluster.context.is_none() {
            on_the_node_network(lab, cluster, pool, &path, problems);
        }
    }
    let l2 =
        entries(&format!("{path}/l2Advertisements"), &metallb.l2_advertisements).map(|(path, it)| (path, it.scope()));
    let bgp = entries(&format!("{path}/bgpAdvertisements"), &metallb.bgp_advertisements);
    for scopes in [l2.collect_vec(), bgp.clone().map(|(path, it)| (path, it.scope())).collect()] {
        problems.unique(
            "advertisement name",
            scopes.iter().filter_map(|(path, it)| Some((path.clone(), it.name.as_ref()?))),
        );
        for (path, scope) in scopes {
            let named = entries(&format!("{path}/ipAddressPools"), scope.pools);
            problems.unique("pool", named.clone());
            for (path, name) in named {
                problems.known(path, "pool", name, metallb.pools.iter().map(|it| &it.name));
            }
            if !scope.pool_selectors.is_empty()
                && !metallb.pools.iter().any(|it| selects(scope.pool_selectors, &it.labels))
            {
                problems.add(
                    format!("{path}/ipAddressPoolSelectors"),
                    "this selector matches no pool",
                    "give a pool those `labels`",
                );
            }
            node_selectors(cluster, scope.nodes, true, &path, problems);
        }
    }
    let aliases = entries(&format!("{path}/communities"), &metallb.communities);
    problems.unique("community alias", aliases.clone().map(|(path, it)| (path, &it.name)));
    for (path, alias) in aliases.filter(|(_, it)| !is_community(&it.value)) {
        problems.add(path, format!("`{}` is not a community", alias.value), COMMUNITY);
    }
    for (path, advertisement) in bgp {
        bgp_advertisement(metallb, advertisement, &path, problems);
    }
}

const COMMUNITY: &str = "write `a:b` with numbers up to 65535, or `large:a:b:c`";

fn is_community(text: &str) -> bool {
    match text.split(':').collect_vec()[..] {
        ["large", a, b, c] => [a, b, c].iter().all(|it| it.parse::<u32>().is_ok()),
        [a, b] => [a, b].iter().all(|it| it.parse::<u16>().is_ok()),
        _ => false,
    }
}

fn announced(cluster: &Cluster, metallb: &MetalLb, pool: &Pool, path: &str, problems: &mut Problems) {
    if !metallb.is_l2(pool) && metallb.bgp_for(pool).next().is_none() {
        problems.add(
            path,
            format!("no advertisement announces pool `{}`", pool.name),
            "name it in an advertisement's `ipAddressPools`",
        );
    }
    if pool.addresses.is_empty() && cluster.context.is_some() {
        problems.add(
            path,
            format!("pool `{}` has no addresses, and kindlab does not know this cluster's network", pool.name),
            "give it `addresses`",
        );
    }
    for (path, range) in entries(&format!("{path}/addresses"), &pool.addresses) {
        if cluster.context.is_none() && !cluster.networking.ip_family.has(range.first) {
            problems.add(
                path,
                format!("no Service of this cluster can have an address from `{range}`"),
                "set `networking.ipFamily: dual`",
            );
        }
    }
}

/// The lower half of a network is for its nodes, routers and gateway.
fn on_the_node_network(lab: &Lab, cluster: &Cluster, pool: &Pool, path: &str, problems: &mut Problems) {
    let Some(network) = lab.networks.iter().find(|it| Some(&it.name) == cluster.nodes[0].network.as_ref()) else {
        return;
    };
    if cluster.nodes.iter().any(|it| *it.network() != network.name) {
        problems.add(
            path,
            format!("L2 pool `{}` cannot span the cluster's networks", pool.name),
            "announce it over BGP, with `peers`",
        );
    }
    let upper = network.subnet.and_then(|it| it.0.subnets(it.0.prefix_len() + 1).ok()?.nth(1));
    for (path, range) in entries(&format!("{path}/addresses"), &pool.addresses) {
        let (message, hint) = match upper {
            Some(upper) if range.last == upper.broadcast() => {
                ("holds the network's broadcast address", "end the range before it".into())
            }
            Some(upper) if AddressRange::from(upper).contains(*range) => continue,
            Some(upper) if range.overlaps(upper.supernet().unwrap_or(upper)) => {
                ("holds addresses kept for the gateway, nodes and routers", format!("keep it inside `{upper}`"))
            }
            _ => (
                "is outside the nodes' subnet, so nothing would ask for it by ARP",
                "leave `addresses` out, set the lab's `subnet` around it, or add a BGP peer".into(),
            ),
        };
        problems.add(path, format!("L2 range `{range}` {message}"), hint);
    }
}

fn bgp_advertisement(metallb: &MetalLb, advertisement: &BgpAdvertisement, path: &str, problems: &mut Problems) {
    if metallb.peers.is_empty() {
        problems.add(path, "there is no peer to advertise to", "add one to `peers`");
    }
    let peers = entries(&format!("{path}/peers"), &advertisement.peers);
    problems.unique("peer", peers.clone());
    for (path, name) in peers {
        problems.known(path, "peer", name, metallb.peers.iter().map(|it| it.name()));
    }
    let communities = entries(&format!("{path}/communities"), &advertisement.communities);
    problems.unique("community", communities.clone());
    for (path, community) in communities.filter(|(_, it)| !is_community(it)) {
        match community.contains(':') {
            true => problems.add(path, format!("`{community}` is not a community"), COMMUNITY),
            false => {
                problems.known(path, "community alias", community, metallb.communities.iter().map(|it| &it.name));
            }
        }
    }
    let lengths = |it: &BgpAdvertisement| {
        [it.aggregation_length.map_or(32, |it| it.0), it.aggregation_length_v6.map_or(128, |it| it.0)]
    };
    if lengths(advertisement) != [32, 128] && !advertisement.service_selectors.is_empty() {
        problems.add(path, "`serviceSelectors` cannot be combined with an aggregation length", "remove one of the two");
    }
    for pool in metallb.pools.iter().filter(|it| advertisement.scope().covers(it)) {
        let given = pool
            .addresses
            .iter()
            .filter_map(|it| it.subnets().into_iter().min_by_key(|it| it.prefix_len()))
            .map(|it| (it.addr().is_ipv6(), it.prefix_len()));
        let carved = [(false, 26), (true, 122)].into_iter().filter(|_| pool.addresses.is_empty());
        for (ipv6, prefix) in
            given.chain(carved).filter(|(ipv6, prefix)| lengths(advertisement)[usize::from(*ipv6)] < i64::from(*prefix))
        {
            let field = if ipv6 { "aggregationLengthV6" } else { "aggregationLength" };
            problems.add(
                format!("{path}/{field}"),
                format!("`{field}` is shorter than the /{prefix} of pool `{}`", pool.name),
                format!("use {prefix} or more"),
            );
        }
        let same_route = |other: &&BgpAdvertisement| {
            let same_nodes = other.node_selectors.is_empty()
                || advertisement.node_selectors.is_empty()
                || other.node_selectors == advertisement.node_selectors;
            let has = |family: usize| {
                pool.addresses.iter().any(|it| usize::from(it.first.is_ipv6()) == family)
                    || (pool.addresses.is_empty() && family == 0)
            };
            let same_prefix =
                (0..2).any(|family| has(family) && lengths(other)[family] == lengths(advertisement)[family]);
            same_prefix
                && same_nodes
                && other.service_selectors.is_empty()
                && advertisement.service_selectors.is_empty()
                && metallb.peers.iter().any(|it| other.reaches(it) && advertisement.reaches(it))
        };
        if metallb
            .bgp_for(pool)
            .filter(same_route)
            .any(|other| other.local_pref.map_or(0, |it| it.0) < advertisement.local_pref.map_or(0, |it| it.0))
        {
            problems.add(
                format!("{path}/localPref"),
                format!("another advertisement gives pool `{}` a different `localPref`", pool.name),
                "make them agree, or give them different peers",
            );
        }
    }
}

/// With `announcing`, only the nodes that announce addresses count: the workers, if there are any.
pub fn node_selectors(
    cluster: &Cluster,
    selectors: &[Selector],
    announcing: bool,
    path: &str,
    problems: &mut Problems,
) {
    let path = format!("{path}/nodeSelectors");
    if selectors
        .iter()
        .flat_map(|it| &it.match_expressions)
        .any(|it| it.values.is_empty() == matches!(it.operator, Operator::In | Operator::NotIn))
    {
        problems.add(
            &path,
            "an expression's `values` do not fit its operator",
            "`In` and `NotIn` need values; `Exists` and `DoesNotExist` take none",
        );
    }
    // The file does not show labels that come from a patch or from the machine.
    let mut patches =
        cluster.kubeadm_config_patches.iter().chain(cluster.nodes.iter().flat_map(|it| &it.kubeadm_config_patches));
    let hidden = patches.any(|it| it.contains("node-labels"))
        || selectors.iter().any(|it| it.example().contains_key("kubernetes.io/arch"));
    let has_workers = cluster.control_planes() < cluster.nodes.len();
    let mut labels = cluster
        .named_nodes()
        .filter(|(_, it)| !(announcing && has_workers && it.role == Role::ControlPlane))
        .map(|(name, node)| {
            let role = (node.role == Role::ControlPlane).then_some((CONTROL_PLANE_LABEL, ""));
            let own = [("kubernetes.io/hostname", &*name), ("kubernetes.io/os", "linux")].into_iter().chain(role);
            own.map(|(key, value)| (key.to_owned(), value.to_owned())).chain(node.labels.clone()).collect::<Labels>()
        });
    if cluster.context.is_none() && !hidden && !selectors.is_empty() && !labels.any(|it| selects(selectors, &it)) {
        let nodes = if announcing && has_workers { "worker, and control planes do not announce" } else { "node" };
        problems.add(path, format!("this selector matches no {nodes}"), "give a node those `labels`");
    }
}
