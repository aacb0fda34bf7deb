//! FRR: configuration out, session state in.

mod config;
mod state;

pub use state::{LOG, SessionState, State, ask};

use crate::lab::{
    Name,
    metallb::BfdProfile,
    scalars::{Asn, Password},
};
use ipnet::IpNet;
use std::net::{IpAddr, Ipv4Addr};

#[derive(Debug, Clone)]
pub struct Router {
    pub name: Name,
    pub asn: Asn,
    pub id: Ipv4Addr,
    /// The subnets that it announces as its own.
    pub networks: Vec<IpNet>,
    /// The lab's BGP pools.
    pub pools: std::sync::Arc<[IpNet]>,
    pub sessions: Vec<Session>,
    /// The user's own configuration.
    pub extra: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Session {
    /// The node or router at the other end.
    pub peer: Name,
    pub address: IpAddr,
    pub local: IpAddr,
    pub asn: Asn,
    pub speaker: Speaker,
    pub multihop: bool,
    /// Whether the session carries the other address family too.
    pub dual_stack: bool,
    pub password: Option<Password>,
    /// The other end's profile.
    pub bfd: Option<BfdProfile>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Speaker {
    Router,
    /// Indices of the cluster, and of the peer in its `metallb.peers`.
    MetalLb {
        cluster: usize,
        peer: usize,
    },
    Calico {
        cluster: usize,
    },
}
