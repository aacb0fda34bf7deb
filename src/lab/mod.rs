//! The three input formats, read into one validated [`Lab`] that knows where each value stood.

pub mod calico;
mod check;
pub mod cluster;
mod defaults;
pub mod fault;
mod formats;
mod load;
mod local_files;
pub mod metallb;
pub mod placeholders;
mod problems;
pub mod scalars;
pub mod selector;
mod shorthand;
pub mod step;
pub mod topology;
pub mod versions;

pub use load::{Input, Overrides};
pub use local_files::read_manifests;
pub use problems::{Problems, entries};
pub use scalars::Name;

use crate::{image::Image, supply::Supply, yaml};
use cluster::Cluster;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::{path::PathBuf, sync::Arc};

/// A kindlab lab file.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["apiVersion", "kind"]))]
pub struct Lab {
    #[schemars(extend("const" = "kindlab/v1"))]
    api_version: String,
    #[schemars(extend("const" = "Lab"))]
    kind: String,
    /// The only cluster's name by default, or else `kind`.
    name: Option<Name>,
    /// Values for `${{ vars.NAME }}`, which `--set NAME=VALUE` replaces.
    pub vars: Map<String, Value>,
    /// The IPv4 subnet of the lab's only network. kindlab picks a free one by default.
    subnet: Option<scalars::Subnet>,
    /// One, named `default`, by default.
    pub networks: Vec<topology::Network>,
    pub routers: Vec<topology::Router>,
    pub links: Vec<topology::Link>,
    pub hosts: Vec<topology::Host>,
    pub clusters: Vec<Cluster>,
    /// Images to load into every node. Those that the engine lacks are pulled.
    pub images: Vec<Image>,
    pub registry: Option<topology::Registry>,
    pub steps: Vec<step::Step>,
    /// Rules for kinds that report readiness in their own way.
    pub readiness: Vec<step::Rule>,
    /// What relative paths start from.
    #[serde(skip)]
    pub directory: PathBuf,
    /// Whether it is read back from a lab's directory. The local files that it names are then not read.
    #[serde(skip)]
    pub is_recorded: bool,
    /// The engine's network to use as the first, in place of one of the lab's own.
    #[serde(skip)]
    pub shared_network: Option<String>,
    #[serde(skip)]
    pub supply: Supply,
    #[serde(skip)]
    fabric: Arc<topology::Fabric>,
    #[serde(skip)]
    origin: Arc<(yaml::Source, yaml::Node)>,
}

impl Lab {
    pub fn name(&self) -> &Name {
        self.name.as_ref().expect("loading names the lab")
    }

    pub fn router(&self, name: &Name) -> Option<&topology::Router> {
        self.fabric.routers.get(name).map(|it| &self.routers[*it])
    }

    /// The clusters that kindlab makes, each with its index.
    pub fn own_clusters(&self) -> impl Iterator<Item = (usize, &Cluster)> + Clone {
        self.clusters.iter().enumerate().filter(|(_, it)| it.context.is_none())
    }

    /// The groups of clusters that route to each other's pods and Services: those of one `mesh`, wholly on one network.
    pub fn meshes(&self) -> impl Iterator<Item = Vec<usize>> + use<> {
        let places = self.own_clusters().filter_map(|(index, cluster)| {
            Some(((cluster.nodes.iter().map(|it| it.network()).all_equal_value().ok()?, &cluster.mesh), index))
        });
        places.into_group_map().into_values().filter(|it| it.len() > 1).sorted()
    }

    /// The other clusters of a cluster's mesh.
    pub fn peers_of(&self, index: usize) -> impl Iterator<Item = usize> + use<> {
        self.meshes().find(|it| it.contains(&index)).into_iter().flatten().filter(move |it| *it != index)
    }

    /// The index of the cluster that a step works on.
    pub fn cluster_of(&self, step: &step::Step) -> Option<usize> {
        match &step.cluster {
            Some(name) => self.clusters.iter().position(|it| it.name() == name),
            None => (self.clusters.len() == 1).then_some(0),
        }
    }

    pub fn needs_engine(&self) -> bool {
        self.own_clusters().next().is_some() || !self.routers.is_empty() || !self.hosts.is_empty()
    }

    /// The name of the container that runs a router, a host or a registry.
    pub fn container_name(&self, member: &str) -> Name {
        Name::derived(format!("{}-{member}", self.name()))
    }
}
