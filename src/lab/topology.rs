//! Networks, and what is attached to them beside clusters.

use super::{
    Lab,
    metallb::BfdProfile,
    scalars::{Asn, Name, Password, Subnet, Within},
};
use crate::image::Image;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use std::{
    collections::{BTreeMap, HashMap},
    net::Ipv4Addr,
    path::PathBuf,
};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub name: Name,
    /// An IPv4 subnet. kindlab picks a free one by default.
    pub subnet: Option<Subnet>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Router {
    pub name: Name,
    pub asn: Asn,
    /// Its first IPv4 address by default.
    #[serde(rename = "routerID")]
    pub router_id: Option<Ipv4Addr>,
    /// The lab's network by default, if there is only one.
    pub networks: Option<Vec<Name>>,
    pub image: Option<Image>,
    /// FRR configuration to follow kindlab's own. FRR checks it first.
    pub frr: Option<String>,
}

impl Router {
    pub fn networks(&self) -> &[Name] {
        self.networks.as_deref().unwrap_or_default()
    }
}

/// A network of its own between two routers, with a BGP session over it.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    pub between: [Name; 2],
    pub subnet: Option<Subnet>,
    pub password: Option<Password>,
    /// Turns BFD on. Empty, it has FRR's default timers.
    pub bfd: Option<BfdProfile>,
}

impl Link {
    pub fn network(&self) -> Name {
        Name::derived(format!("{}-{}", self.between[0], self.between[1]))
    }
}

/// A plain container to send traffic from.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Host {
    pub name: Name,
    /// The lab's first by default.
    pub network: Option<Name>,
    /// It needs `bash`, `ip` and `timeout`. An image that the lab already uses by default.
    pub image: Option<Image>,
}

/// Registries as the nodes see them.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Registry {
    /// Whether to run a local registry. On by default, unless another field here is set and `port` is not.
    pub local: Option<bool>,
    /// The local registry's port on the host's loopback, 5001 by default.
    pub port: Option<Within<1, 65_535>>,
    /// A registry's name, and the URL to try before it.
    pub mirrors: BTreeMap<String, String>,
    /// Registries to pull through a cache that all the lab's nodes share.
    pub caches: Vec<String>,
    /// PEM files with certificate authorities for the nodes to trust.
    pub ca_certificates: Vec<PathBuf>,
    #[serde(skip)]
    pub authorities: Vec<String>,
}

impl Registry {
    pub fn local_port(&self) -> Option<u16> {
        let alone = self.mirrors.is_empty() && self.caches.is_empty() && self.ca_certificates.is_empty();
        self.local.unwrap_or(alone || self.port.is_some()).then(|| self.port.map_or(5001, |it| it.0 as u16))
    }
}

/// How the routers hang together, by their indices.
#[derive(Debug, Default)]
pub struct Fabric {
    pub(super) routers: HashMap<Name, usize>,
    gateways: HashMap<Name, usize>,
    /// Equal for routers that are linked, through any number of others.
    islands: Vec<usize>,
}

impl Fabric {
    pub(super) fn of(lab: &Lab) -> Self {
        // In reverse, so that the first wins.
        let all = lab.routers.iter().enumerate().rev();
        let routers: HashMap<_, _> = all.clone().map(|(index, it)| (it.name.clone(), index)).collect();
        let gateways =
            all.flat_map(|(index, it)| it.networks().iter().map(move |name| (name.clone(), index))).collect();
        let links =
            lab.links.iter().filter_map(|it| Some((*routers.get(&it.between[0])?, *routers.get(&it.between[1])?)));
        let (neighbours, mut islands) =
            (links.flat_map(|(a, b)| [(a, b), (b, a)]).into_group_map(), vec![None; lab.routers.len()]);
        for first in 0..islands.len() {
            let mut frontier = vec![first];
            while let Some(near) = frontier.pop() {
                if islands[near].is_none() {
                    islands[near] = Some(first);
                    frontier.extend(neighbours.get(&near).into_iter().flatten());
                }
            }
        }
        Self { routers, gateways, islands: islands.into_iter().flatten().collect() }
    }
}

impl Lab {
    /// The router through which a network's nodes and hosts reach the rest of the lab: its first.
    pub fn gateway(&self, network: &Name) -> Option<&Name> {
        self.fabric.gateways.get(network).map(|it| &self.routers[*it].name)
    }

    /// Whether a network's gateway is `router`, or is linked to it through any number of others.
    pub fn reaches(&self, network: &Name, router: &Name) -> bool {
        let Fabric { routers, gateways, islands } = &*self.fabric;
        gateways.get(network).zip(routers.get(router)).is_some_and(|(a, b)| islands[*a] == islands[*b])
    }
}
