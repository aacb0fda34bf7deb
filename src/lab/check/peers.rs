//! MetalLB's BGP peers and BFD profiles.

use super::pools;
use crate::lab::{
    Lab, Name, Problems,
    cluster::Cluster,
    entries,
    metallb::{DynamicAsn, MetalLb, Mode, Peer},
};

pub fn check(lab: &Lab, cluster: &Cluster, metallb: &MetalLb, path: &str, problems: &mut Problems) {
    let ipv6 = metallb.uses_ipv6(cluster.networking.ip_family);
    if let (Some(Mode::Native), Some((field, what))) = (metallb.mode, metallb.needs_frr(ipv6)) {
        problems.add(
            format!("{path}/{field}"),
            format!("{what} does not work in native mode"),
            "remove `mode`, or set it to `frr-k8s`",
        );
    }
    if metallb.is_before_0_16() {
        let scopes = metallb
            .l2_advertisements
            .iter()
            .map(|it| it.scope())
            .chain(metallb.bgp_advertisements.iter().map(|it| it.scope()));
        let peers_differ =
            !itertools::Itertools::all_equal(&mut metallb.peers.iter().map(|it| (it.my_asn, it.router_id)));
        let newer = [
            (scopes.into_iter().any(|it| !it.services.is_empty()), "an advertisement's `serviceSelectors`"),
            (metallb.peers.iter().any(|it| it.local_asn.is_some()), "`localASN`"),
            (peers_differ && metallb.mode == Some(Mode::FrrK8s), "peers that differ in `myASN` or `routerID`"),
        ];
        for (_, what) in newer.into_iter().filter(|(used, _)| *used) {
            problems.add(format!("{path}/version"), format!("MetalLB 0.15 cannot take {what}"), "use MetalLB 0.16");
        }
    }
    let profiles = entries(&format!("{path}/bfdProfiles"), &metallb.bfd_profiles);
    for (path, _) in profiles.clone().filter(|(_, it)| it.name.is_none() && problems.is_empty()).collect::<Vec<_>>() {
        problems.add(path, "field `name` is missing", "add `name`");
    }
    problems.unique("BFD profile name", profiles.filter_map(|(path, it)| Some((path, it.name.as_ref()?))));
    problems.unique(
        "Secret name",
        entries(&format!("{path}/secrets"), &metallb.secrets).map(|(path, it)| (path, &it.name)),
    );
    let peers = entries(&format!("{path}/peers"), &metallb.peers);
    problems.unique("peer name", peers.clone().map(|(path, it)| (path, it.name())));
    let everywhere = peers.clone().filter(|(_, it)| it.node_selectors.is_empty() && it.vrf.is_none());
    problems.unique("peer address", everywhere.clone().filter_map(|(path, it)| Some((path, it.peer_address?))));
    problems.unique(
        "router",
        peers.clone().filter_map(|(path, it)| Some((path, it.router.as_ref().filter(|router| *router != it.name())?))),
    );
    let first = metallb.peers.iter().find(|it| it.node_selectors.is_empty() && it.vrf.is_none());
    for (path, peer) in everywhere.filter(|_| metallb.mode == Some(Mode::FrrK8s)) {
        // Peers in different racks never meet on one node.
        let meet = |first: &Peer| {
            cluster.nodes.iter().any(|node| [first, peer].iter().all(|it| serves(lab, it, node.network())))
        };
        if first.is_some_and(|first| {
            (first.my_asn, first.router_id) != (peer.my_asn, peer.router_id)
                && (cluster.nodes.is_empty() || meet(first))
        }) {
            problems.add(
                path,
                "peers of one node differ in `myASN` or `routerID`",
                "FRR has one of each: make them agree, or use `localASN`",
            );
        }
    }
    for (path, peer) in peers {
        references(metallb, peer, ipv6, &path, problems);
        timers(peer, &path, problems);
        pools::node_selectors(cluster, &peer.node_selectors, false, &path, problems);
        match &peer.router {
            Some(router) => with_router(lab, cluster, peer, router, &path, problems),
            None => {
                problems.exactly_one(
                    &path,
                    &[
                        ("router", false),
                        ("peerAddress", peer.peer_address.is_some()),
                        ("interface", peer.interface.is_some()),
                    ],
                );
                problems.exactly_one(
                    &path,
                    &[("peerASN", peer.peer_asn.is_some()), ("dynamicASN", peer.dynamic_asn.is_some())],
                );
            }
        }
        let remote = peer.router.as_ref().and_then(|it| lab.router(it)).map(|it| it.asn).or(peer.peer_asn);
        if peer.ebgp_multi_hop == Some(true) && remote == peer.my_asn {
            problems.add(format!("{path}/ebgpMultiHop"), "`ebgpMultiHop` is set on an iBGP session", "remove it");
        }
    }
}

fn serves(lab: &Lab, peer: &Peer, network: &Name) -> bool {
    peer.ebgp_multi_hop == Some(true)
        || peer.router.as_ref().and_then(|it| lab.router(it)).is_none_or(|it| it.networks().contains(network))
}

fn references(metallb: &MetalLb, peer: &Peer, ipv6: bool, path: &str, problems: &mut Problems) {
    if let Some(name) = &peer.bfd_profile {
        problems.known(
            format!("{path}/bfdProfile"),
            "BFD profile",
            name,
            metallb.bfd_profiles.iter().filter_map(|it| it.name.as_ref()),
        );
    }
    if metallb.profile(peer).is_some_and(|it| it.echo_mode == Some(true)) && (ipv6 || peer.ebgp_multi_hop == Some(true))
    {
        problems.add(
            format!("{path}/bfdProfile"),
            "BFD's echo mode works neither with IPv6 nor over several hops",
            "remove `echoMode` from the profile",
        );
    }
    if let Some(secret) = &peer.password_secret {
        problems.known(
            format!("{path}/passwordSecret"),
            "entry of `metallb.secrets`",
            &secret.name,
            metallb.secrets.iter().map(|it| &it.name),
        );
        if peer.password.is_some() || secret.namespace.as_deref().is_some_and(|it| it != "metallb-system") {
            problems.add(
                format!("{path}/passwordSecret"),
                "`passwordSecret` stands beside `password`, or names another namespace",
                "keep one of the two, in `metallb-system`",
            );
        }
    }
}

fn timers(peer: &Peer, path: &str, problems: &mut Problems) {
    let seconds = |span: Option<crate::lab::scalars::Span>| span.map(|it| it.0.as_secs_f64());
    let (hold, keepalive) = (seconds(peer.hold_time), seconds(peer.keepalive_time));
    if hold.is_some_and(|it| it != 0.0 && !(3.0..=65_535.0).contains(&it)) {
        problems.add(format!("{path}/holdTime"), "`holdTime` is out of range", "use `0s`, or from `3s` to `65535s`");
    }
    if hold.is_some() && keepalive > hold {
        problems.add(
            format!("{path}/keepaliveTime"),
            "`keepaliveTime` is longer than `holdTime`",
            "use a third of the hold time",
        );
    }
    if seconds(peer.connect_time).is_some_and(|it| it.fract() != 0.0 || !(1.0..=65_535.0).contains(&it)) {
        problems.add(
            format!("{path}/connectTime"),
            "`connectTime` is out of range",
            "use whole seconds from `1s` to `65535s`",
        );
    }
}

fn with_router(lab: &Lab, cluster: &Cluster, peer: &Peer, name: &Name, path: &str, problems: &mut Problems) {
    let Some(router) = lab.router(name) else {
        problems.known(format!("{path}/router"), "router", name, lab.routers.iter().map(|it| &it.name));
        return;
    };
    let derived = [
        ("peerAddress", peer.peer_address.is_some()),
        ("interface", peer.interface.is_some()),
        ("sourceAddress", peer.source_address.is_some()),
        ("vrf", peer.vrf.is_some()),
    ];
    for (field, _) in
        derived.into_iter().chain([("peerPort", peer.peer_port.is_some_and(|it| it.0 != 179))]).filter(|(_, set)| *set)
    {
        problems.add(
            format!("{path}/{field}"),
            format!("`{field}` would keep the nodes from reaching router `{name}`"),
            "remove it: `router` supplies the session's addresses",
        );
    }
    if let Some(asn) = peer.peer_asn.filter(|it| *it != router.asn) {
        problems.add(
            format!("{path}/peerASN"),
            format!("`peerASN` is {asn}, but router `{name}` has AS {}", router.asn),
            "remove `peerASN`: `router` supplies it",
        );
    }
    let internal = peer.local_asn.or(peer.my_asn) == Some(router.asn);
    if peer.dynamic_asn.is_some_and(|it| internal != (it == DynamicAsn::Internal) || peer.peer_asn.is_some()) {
        problems.add(
            format!("{path}/dynamicASN"),
            format!("`dynamicASN` does not fit router `{name}`, which has AS {}", router.asn),
            "remove it: `router` supplies the AS number",
        );
    }
    if peer.router_id.is_some() && cluster.nodes.len() > 1 && peer.node_selectors.is_empty() && internal {
        problems.add(
            format!("{path}/routerID"),
            "every node would have this router ID",
            "remove it, or add `nodeSelectors`",
        );
    }
    let adjacent = cluster.nodes.iter().any(|it| router.networks().contains(it.network()));
    let routed = peer.ebgp_multi_hop == Some(true)
        && !cluster.nodes.is_empty()
        && cluster.nodes.iter().all(|it| lab.reaches(it.network(), name));
    if !adjacent && !routed {
        let message = format!("the nodes of cluster `{}` cannot reach router `{name}`", cluster.name());
        problems.add(
            format!("{path}/router"),
            message,
            "attach the router to their network, or link it to one that is and set `ebgpMultiHop: true`",
        );
    }
    if cluster.calico.as_ref().is_some_and(|it| it.peers.contains(name)) {
        let hint = "a node can hold one session with a router: give them a router each, or take this one out of `calico.peers`";
        problems.add(format!("{path}/router"), format!("Calico and MetalLB both peer with router `{name}`"), hint);
    }
}
