//! Names, networks, routers and links.

use crate::lab::{Lab, Name, Problems, calico::Encapsulation, entries};
use std::collections::HashSet;

pub fn check(lab: &Lab, problems: &mut Problems) {
    let (routers, links, hosts) =
        (entries("routers", &lab.routers), entries("links", &lab.links), entries("hosts", &lab.hosts));
    let (network_names, router_names) = (lab.networks.iter().map(|it| &it.name), lab.routers.iter().map(|it| &it.name));
    problems.unique("cluster name", entries("clusters", &lab.clusters).map(|(path, it)| (path, it.name())));
    problems.unique(
        "context",
        entries("clusters", &lab.clusters).filter_map(|(path, it)| Some((path, it.context.as_ref()?))),
    );
    let link_networks = links.clone().map(|(path, it)| (path, it.network()));
    problems.unique(
        "network name",
        entries("networks", &lab.networks).map(|(path, it)| (path, it.name.clone())).chain(link_networks),
    );
    let members =
        routers.clone().map(|(path, it)| (path, &it.name)).chain(hosts.clone().map(|(path, it)| (path, &it.name)));
    problems.unique("name", members.clone());
    for (path, name) in members.filter(|(_, it)| lab.container_name(it).len() > 63) {
        problems.add(
            path,
            format!("host name `{}` is longer than 63 characters", lab.container_name(name)),
            "shorten this name or the lab's",
        );
    }
    problems.unique(
        "router ID",
        routers.clone().filter_map(|(path, it)| Some((format!("{path}/routerID"), it.router_id?))),
    );
    let linked: HashSet<_> = lab.links.iter().flat_map(|it| &it.between).collect();
    for (path, router) in routers {
        let networks = entries(&format!("{path}/networks"), router.networks());
        problems.unique("network", networks.clone());
        for (path, name) in networks {
            problems.known(path, "network", name, network_names.clone());
        }
        if router.networks().is_empty() && !linked.contains(&router.name) {
            problems.add(
                path,
                format!("router `{}` is on no network and no link", router.name),
                "give it `networks`, or add it to `links`",
            );
        }
    }
    let known: HashSet<_> = router_names.clone().collect();
    for (path, link) in links {
        for end in link.between.iter().filter(|it| !known.contains(it)) {
            problems.known(format!("{path}/between"), "router", end, router_names.clone());
        }
        if link.between[0] == link.between[1] {
            problems.add(path, format!("router `{}` is linked to itself", link.between[0]), "name two routers");
        }
    }
    for (path, name) in hosts.filter_map(|(path, it)| Some((path, it.network.as_ref()?))) {
        problems.known(format!("{path}/network"), "network", name, network_names.clone());
    }
    for (path, cluster) in entries("clusters", &lab.clusters) {
        let Some(first) = cluster.nodes.first().map(|it| it.network()) else { continue };
        let connected = |network: &Name| {
            lab.routers.iter().any(|it| it.networks().contains(network) && lab.reaches(first, &it.name))
        };
        if let Some(other) = cluster.nodes.iter().map(|it| it.network()).find(|it| *it != first && !connected(it)) {
            problems.add(
                format!("{path}/nodes"),
                format!("no route leads from network `{first}` to network `{other}`"),
                "attach a router to each, and link the routers",
            );
        }
        if cluster.nodes.iter().any(|it| it.network() != first) && cluster.has_default_cni() {
            problems.add(format!("{path}/nodes"), "the default CNI cannot span networks", "add `calico: {}`");
        }
        let Some(calico) = &cluster.calico else { continue };
        if calico.encapsulation == Encapsulation::Vxlan && !calico.peers.is_empty() {
            problems.add(
                format!("{path}/calico/peers"),
                "Calico runs no BGP with `vxlan`",
                "set `encapsulation` to `ipip` or `none`",
            );
        }
        if calico.encapsulation == Encapsulation::None
            && calico.peers.is_empty()
            && cluster.nodes.iter().any(|it| it.network() != first)
        {
            problems.add(
                format!("{path}/calico"),
                "without encapsulation, the routers between the nodes must learn the pod network",
                "add them to `calico.peers`, or use `vxlan`",
            );
        }
        for (path, name) in entries(&format!("{path}/calico/peers"), &calico.peers) {
            problems.known(&path, "router", name, router_names.clone());
            if lab
                .router(name)
                .is_some_and(|router| !cluster.nodes.iter().any(|it| router.networks().contains(it.network())))
            {
                problems.add(
                    path,
                    format!("the nodes of cluster `{}` cannot reach router `{name}`", cluster.name()),
                    "attach the router to their network",
                );
            }
        }
    }
}
