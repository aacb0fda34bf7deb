//! Both ends of every BGP session, from the topology.

use super::{Attachment, Member, Plan};
use crate::{
    addons::calico,
    lab::{Name, cluster::NETWORK_LABEL, metallb::Peer, scalars::Within, selector::Selector},
    node::Node,
    router::{Router, Session, Speaker},
};
use itertools::Itertools;
use std::{collections::HashMap, net::IpAddr};

/// A cluster's ends of its sessions.
#[derive(Default)]
pub struct Peerings {
    /// BGPPeer objects. A peer of the lab file becomes one for each network and address family.
    pub metallb: Vec<Peer>,
    pub calico: Vec<calico::Peering>,
}

type Sessions = HashMap<Name, Vec<Session>>;

pub fn derive(plan: &mut Plan) {
    let mut sessions = Sessions::new();
    links(plan, &mut sessions);
    let mut renamed = Vec::new();
    plan.peerings = (0..plan.lab.clusters.len())
        .map(|it| Peerings {
            metallb: metallb(plan, it, &mut sessions, &mut renamed),
            calico: calico(plan, it, &mut sessions),
        })
        .collect();
    for (cluster, written, extra) in renamed {
        let advertisements = plan.lab.clusters[cluster].metallb.iter_mut().flat_map(|it| &mut it.bgp_advertisements);
        advertisements.filter(|it| it.peers.contains(&written)).for_each(|it| it.peers.push(extra.clone()));
    }
    let pools: std::sync::Arc<[_]> = plan.bgp_pools().into();
    let subnets: HashMap<_, _> = plan.networks.iter().map(|it| (&it.name, it.subnets())).collect();
    let router = |it: &crate::lab::topology::Router| {
        let member = plan.router_member(&it.name);
        Router {
            name: it.name.clone(),
            asn: it.asn,
            id: it.router_id.unwrap_or(member.attachments[0].ipv4),
            networks: member.networks.iter().flat_map(|it| subnets[it].clone()).collect(),
            pools: pools.clone(),
            sessions: sessions.remove(&it.name).unwrap_or_default(),
            extra: it.frr.clone(),
        }
    };
    plan.routers = plan.lab.routers.iter().map(router).collect();
}

impl Plan {
    pub fn router_member(&self, name: &Name) -> &Member {
        self.member(&self.lab.container_name(name)).expect("routers' names are checked")
    }

    /// The pools that can be reached only through a router.
    pub fn bgp_pools(&self) -> Vec<ipnet::IpNet> {
        let pools = self
            .lab
            .own_clusters()
            .flat_map(|(_, it)| &it.metallb)
            .flat_map(|metallb| metallb.pools.iter().filter(|it| !metallb.is_l2(it)));
        pools.flat_map(|it| &it.addresses).flat_map(|it| it.subnets()).collect()
    }
}

fn plain(peer: &Name, address: IpAddr, local: IpAddr, asn: i64, speaker: Speaker) -> Session {
    Session {
        peer: peer.clone(),
        address,
        local,
        asn: Within(asn),
        speaker,
        multihop: false,
        dual_stack: false,
        password: None,
        bfd: None,
    }
}

fn links(plan: &Plan, sessions: &mut Sessions) {
    let asns: HashMap<_, _> = plan.lab.routers.iter().map(|it| (&it.name, it.asn.0)).collect();
    let ends = plan.members.iter().flat_map(|member| {
        member.networks.iter().zip(&member.attachments).map(|(network, it)| ((&member.name, network.clone()), *it))
    });
    let ends: HashMap<_, _> = ends.collect();
    for link in &plan.lab.links {
        let (network, [a, b]) = (link.network(), &link.between);
        let addresses = |name| ends.get(&(name, network.clone())).into_iter().flat_map(|it| it.addresses());
        for (near, far) in [(a, b), (b, a)] {
            let session = |(local, address)| Session {
                password: link.password.clone(),
                bfd: link.bfd.clone(),
                ..plain(far, address, local, asns[far], Speaker::Router)
            };
            sessions.entry(near.clone()).or_default().extend(addresses(near).zip(addresses(far)).map(session));
        }
    }
}

/// The nodes that reach a router at one of its addresses, and their network if the cluster has others too.
struct Group<'a> {
    address: IpAddr,
    network: Option<Name>,
    nodes: Vec<(&'a Name, IpAddr)>,
}

fn groups<'a>(nodes: &'a [Node], router: &Member, multihop: bool) -> Vec<Group<'a>> {
    let mut groups: Vec<Group> = Vec::new();
    for node in nodes {
        let own = node.settings.network();
        let (end, network): (Option<&Attachment>, _) = match router.on(own) {
            _ if multihop => (router.on(nodes[0].settings.network()).or(router.attachments.first()), None),
            end => (end, node.settings.labels.contains_key(NETWORK_LABEL).then(|| own.clone())),
        };
        for (address, from) in node.addresses.iter().filter_map(|it| Some((end?.like(*it)?, *it))) {
            match groups.iter_mut().find(|it| it.address == address) {
                Some(group) => group.nodes.push((&node.name, from)),
                None => groups.push(Group { address, network: network.clone(), nodes: vec![(&node.name, from)] }),
            }
        }
    }
    groups
}

/// `renamed` gets each BGPPeer that has a name of its own, with the cluster and the name that the file gave it.
fn metallb(plan: &Plan, cluster: usize, sessions: &mut Sessions, renamed: &mut Vec<(usize, Name, Name)>) -> Vec<Peer> {
    let Some(metallb) = &plan.cluster(cluster).metallb else { return Vec::new() };
    let (nodes, mut objects) = (plan.nodes(cluster), Vec::new());
    for (index, peer) in metallb.peers.iter().enumerate() {
        let Some(router) = peer.router.as_ref().and_then(|it| plan.lab.router(it)) else {
            objects.push(peer.clone());
            continue;
        };
        let (multihop, dual_stack) = (peer.ebgp_multi_hop == Some(true), peer.dual_stack_address_family == Some(true));
        let groups = groups(&nodes, plan.router_member(&router.name), multihop);
        // One session then carries both families.
        let groups = groups.iter().filter(|it| !dual_stack || it.address.is_ipv4() == nodes[0].addresses[0].is_ipv4());
        for (number, group) in groups.enumerate() {
            let mut object = Peer {
                peer_address: Some(group.address),
                peer_asn: peer.dynamic_asn.is_none().then_some(router.asn),
                ..peer.clone()
            };
            if number > 0 {
                object.name = Some(Name::derived(format!("{}-{}", peer.name(), number + 1)));
                renamed.push((cluster, peer.name().clone(), object.name().clone()));
            }
            if let Some(network) = &group.network {
                object.node_selectors.resize(peer.node_selectors.len().max(1), Selector::default());
                object
                    .node_selectors
                    .iter_mut()
                    .for_each(|it| drop(it.match_labels.insert(NETWORK_LABEL.into(), network.to_string())));
            }
            objects.push(object);
            let (asn, speaker) =
                (peer.local_asn.or(peer.my_asn).map_or(0, |it| it.0), Speaker::MetalLb { cluster, peer: index });
            let (password, bfd) = (metallb.password(peer), metallb.profile(peer));
            let session = |(name, from): &(&Name, IpAddr)| Session {
                multihop,
                dual_stack,
                password: password.cloned(),
                bfd: bfd.cloned(),
                ..plain(name, *from, group.address, asn, speaker)
            };
            sessions.entry(router.name.clone()).or_default().extend(group.nodes.iter().map(session));
        }
    }
    objects
}

fn calico(plan: &Plan, cluster: usize, sessions: &mut Sessions) -> Vec<calico::Peering> {
    let Some(calico) = &plan.cluster(cluster).calico else { return Vec::new() };
    let (nodes, asn) = (plan.nodes(cluster), calico.as_number.map_or(calico::DEFAULT_ASN, |it| it.0));
    let mut peerings = Vec::new();
    for router in calico.peers.iter().unique().filter_map(|it| plan.lab.router(it)) {
        for group in groups(&nodes, plan.router_member(&router.name), false) {
            let session =
                |(name, from): &(&Name, IpAddr)| plain(name, *from, group.address, asn, Speaker::Calico { cluster });
            sessions.entry(router.name.clone()).or_default().extend(group.nodes.iter().map(session));
            peerings.push(calico::Peering {
                router: router.name.clone(),
                address: group.address,
                asn: router.asn,
                network: group.network,
            });
        }
    }
    peerings
}
