//! The lab's containers.

use super::Attachment;
use crate::{
    image::Image,
    lab::{Lab, Name, cluster::Role, versions},
    node::{self, registry},
};
use std::collections::HashMap;

#[derive(Debug, Clone)]
pub struct Member {
    /// As the lab file knows it.
    pub name: Name,
    pub container: Name,
    pub purpose: Purpose,
    pub image: Image,
    /// The names of its networks.
    pub networks: Vec<Name>,
    /// One for each of `networks`.
    pub attachments: Vec<Attachment>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Purpose {
    /// Indices of the cluster, and of the node in it.
    Node {
        cluster: usize,
        node: usize,
        role: Role,
    },
    Balancer {
        cluster: usize,
    },
    Router(usize),
    Host,
    /// The local registry, or a cache of the one named.
    Registry(Option<String>),
}

impl Purpose {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Node { .. } => "node",
            Self::Balancer { .. } => "balancer",
            Self::Router(_) => "router",
            Self::Host => "host",
            Self::Registry(_) => "registry",
        }
    }

    pub fn cluster(&self) -> Option<usize> {
        match self {
            Self::Node { cluster, .. } | Self::Balancer { cluster } => Some(*cluster),
            _ => None,
        }
    }
}

impl Member {
    /// A node's name by its cluster's name in the file, and in a lab of one cluster without it.
    pub fn aliases(&self, lab: &Lab) -> impl Iterator<Item = Name> + use<> {
        let own = self.purpose.cluster().map(|it| &lab.clusters[it]).into_iter().flat_map(|cluster| {
            let role = &self.name[cluster.kind_name().len() + 1..];
            [format!("{}-{role}", cluster.name())].into_iter().chain((lab.clusters.len() == 1).then(|| role.into()))
        });
        own.map(Name::derived).collect::<Vec<_>>().into_iter()
    }

    pub fn on(&self, network: &Name) -> Option<&Attachment> {
        self.attachments.get(self.networks.iter().position(|it| it == network)?)
    }
}

pub fn all(lab: &Lab) -> Vec<Member> {
    let member = |name: Name, purpose: Purpose, image: &Image, networks: Vec<Name>| {
        let container = if purpose.cluster().is_some() { name.clone() } else { lab.container_name(&name) };
        Member { name, container, purpose, image: image.clone(), networks, attachments: Vec::new() }
    };
    let mut members = Vec::new();
    for (index, cluster) in lab.own_clusters() {
        for (number, (name, node)) in cluster.named_nodes().enumerate() {
            members.push(member(
                name,
                Purpose::Node { cluster: index, node: number, role: node.role },
                node.image(),
                vec![node.network().clone()],
            ));
        }
        if let Some(first) =
            cluster.nodes.iter().find(|it| it.role == Role::ControlPlane && cluster.control_planes() > 1)
        {
            members.push(member(
                node::endpoint_name(cluster),
                Purpose::Balancer { cluster: index },
                &Image::pinned(versions::BALANCER_IMAGE),
                vec![first.network().clone()],
            ));
        }
    }
    let mut links: HashMap<&Name, Vec<Name>> = HashMap::new();
    lab.links
        .iter()
        .for_each(|link| link.between.iter().for_each(|end| links.entry(end).or_default().push(link.network())));
    let router_image = Image::pinned(versions::ROUTER_IMAGE);
    for (index, router) in lab.routers.iter().enumerate() {
        let networks = [router.networks(), links.get(&router.name).map_or(&[], Vec::as_slice)].concat();
        members.push(member(
            router.name.clone(),
            Purpose::Router(index),
            router.image.as_ref().unwrap_or(&router_image),
            networks,
        ));
    }
    // An image that is pulled anyway. A router's is the smaller.
    let host_image = members
        .iter()
        .find(|it| matches!(it.purpose, Purpose::Router(_)))
        .or(members.first())
        .map_or(router_image, |it| it.image.clone());
    for host in &lab.hosts {
        members.push(member(
            host.name.clone(),
            Purpose::Host,
            host.image.as_ref().unwrap_or(&host_image),
            host.network.iter().cloned().collect(),
        ));
    }
    // An L2 address must be asked for from outside the nodes, and the host cannot always reach their network.
    for (_, cluster) in
        lab.own_clusters().filter(|(_, it)| it.metallb.as_ref().is_some_and(|it| !it.l2_advertisements.is_empty()))
    {
        let network = cluster.nodes[0].network();
        if !members.iter().any(|it| it.purpose.cluster().is_none() && it.networks.contains(network)) {
            let name = if lab.networks.len() == 1 { "client".into() } else { format!("client-{network}") };
            members.push(member(Name::derived(name), Purpose::Host, &host_image, vec![network.clone()]));
        }
    }
    if let Some(settings) = &lab.registry {
        let local = settings.local_port().map(|_| (Name::derived(registry::LOCAL), None));
        for (name, upstream) in
            local.into_iter().chain(settings.caches.iter().map(|it| (registry::cache_name(it), Some(it.clone()))))
        {
            members.push(member(
                name,
                Purpose::Registry(upstream),
                &Image::pinned(versions::REGISTRY_IMAGE),
                lab.networks.iter().map(|it| it.name.clone()).collect(),
            ));
        }
    }
    members
}
