//! What a node boots from: its container, its keys, kubeadm's configuration and kind's patches.

mod arguments;
pub mod container;
pub mod containerd;
pub mod credentials;
pub mod kubeadm;
pub mod patch;
pub mod pki;
pub mod preloaded;
pub mod registry;
pub mod systemd;
mod tuning;

pub use tuning::{control_plane_config, worker_config};

use crate::lab::{
    Name,
    cluster::{self, Cluster},
};
use std::net::IpAddr;

pub const API_PORT: u16 = 6443;

/// One node of a cluster, with its addresses planned.
#[derive(Clone)]
pub struct Node<'a> {
    pub cluster: &'a Cluster,
    pub name: Name,
    pub settings: &'a cluster::Node,
    /// Those of the cluster's families, the primary first.
    pub addresses: Vec<IpAddr>,
}

/// The container that the cluster's API is reached through.
pub fn endpoint_name(cluster: &Cluster) -> Name {
    let role = if cluster.control_planes() > 1 { "external-load-balancer" } else { "control-plane" };
    Name::derived(format!("{}-{role}", cluster.kind_name()))
}

pub fn internal_endpoint(cluster: &Cluster) -> String {
    format!("{}:{API_PORT}", endpoint_name(cluster))
}
