//! From a [`Lab`] to names, addresses and sessions. No I/O: what the engine already has comes in as [`Existing`].

mod addresses;
mod check;
mod faults;
mod members;
mod pools;
pub mod routes;
mod sessions;
pub mod settings;
mod variables;

pub use addresses::{Attachment, Existing, Network};
pub use members::{Member, Purpose};
pub use sessions::Peerings;

use crate::{
    error::Result,
    lab::{
        Input, Lab, Name, Overrides, Problems,
        cluster::{Cluster, IpFamily, Role},
        placeholders::Variables,
    },
    node::Node,
    router::Router,
};
use std::collections::HashMap;

pub struct Plan {
    /// The lab, with every pool's addresses filled in.
    pub lab: Lab,
    pub networks: Vec<Network>,
    /// Every container of the lab.
    pub members: Vec<Member>,
    pub routers: Vec<Router>,
    /// One for each cluster.
    pub peerings: Vec<Peerings>,
    pub variables: Variables,
    by_container: HashMap<Name, usize>,
    /// Nodes by the names that they have whatever `--name` says.
    by_alias: HashMap<Name, usize>,
}

/// Reads a lab, with every check that needs no engine and no network.
pub fn load(input: &Input, overrides: &Overrides) -> Result<Lab> {
    Lab::load(input, overrides, check::all)
}

impl Plan {
    pub fn new(lab: &Lab, existing: &Existing) -> Result<Self> {
        let mut problems = Problems::of(lab);
        let plan = Self::attempt(lab, existing, &mut problems);
        problems.into_result().map(|()| plan.expect("no problem was found"))
    }

    fn attempt(lab: &Lab, existing: &Existing, problems: &mut Problems) -> Option<Self> {
        let mut members = members::all(lab);
        let networks = addresses::plan(lab, &mut members, existing, problems)?;
        let by_container = members.iter().enumerate().map(|(index, it)| (it.container.clone(), index)).collect();
        let aliases = members.iter().enumerate().flat_map(|(index, it)| it.aliases(lab).map(move |name| (name, index)));
        let mut plan = Self {
            by_alias: aliases.collect(),
            lab: lab.clone(),
            networks,
            members,
            by_container,
            routers: Vec::new(),
            peerings: Vec::new(),
            variables: Variables::default(),
        };
        pools::carve(&mut plan, existing, problems)?;
        sessions::derive(&mut plan);
        plan.variables = variables::of(&plan);
        Some(plan)
    }

    pub fn cluster(&self, index: usize) -> &Cluster {
        &self.lab.clusters[index]
    }

    /// By the container's name, or else by the name in the lab file.
    pub fn member(&self, name: &Name) -> Option<&Member> {
        let index = self.by_container.get(name).or_else(|| self.by_container.get(&self.lab.container_name(name)));
        Some(&self.members[*index.or_else(|| self.by_alias.get(name))?])
    }

    /// A host or router on a cluster's own network.
    pub fn beside(&self, cluster: usize) -> Option<&Member> {
        let network = self.cluster(cluster).nodes[0].network();
        self.members
            .iter()
            .find(|it| matches!(it.purpose, Purpose::Host | Purpose::Router(_)) && it.networks.contains(network))
    }

    /// The member that reaches a Service's address as a client outside would, or failing that a node.
    pub fn vantage(&self, cluster: usize, address: std::net::IpAddr) -> &Member {
        let outside = self.cluster(cluster).metallb.as_ref().and_then(|metallb| {
            let pool = metallb.pools.iter().find(|it| it.addresses.iter().any(|it| it.contains(address)))?;
            let mut peers = metallb.peers.iter().filter(|peer| metallb.bgp_for(pool).any(|it| it.reaches(peer)));
            if metallb.is_l2(pool) {
                self.beside(cluster)
            } else {
                peers.find_map(|it| Some(self.router_member(it.router.as_ref()?)))
            }
        });
        outside.or(self.members.iter().find(|it| it.purpose.cluster() == Some(cluster))).expect("a cluster has a node")
    }

    pub fn network(&self, name: &Name) -> &Network {
        self.networks.iter().find(|it| it.name == *name).expect("the lab's networks are checked")
    }

    pub fn nodes(&self, cluster: usize) -> Vec<Node<'_>> {
        let cluster = self.cluster(cluster);
        let networking = &cluster.networking;
        let node = |(name, settings)| {
            let mut addresses: Vec<_> = self.members[self.by_container[&name]].attachments[0]
                .addresses()
                .filter(|it| networking.ip_family.has(*it))
                .collect();
            // The Service range decides which family is primary.
            if networking.ip_family == IpFamily::Dual && networking.service_subnet.0[0].addr().is_ipv6() {
                addresses.reverse();
            }
            Node { cluster, name, settings, addresses }
        };
        cluster.named_nodes().map(node).collect()
    }

    pub fn control_planes(&self, cluster: usize) -> Vec<Node<'_>> {
        self.nodes(cluster).into_iter().filter(|it| it.settings.role == Role::ControlPlane).collect()
    }
}
