//! A cluster's `metallb` field. What serialises is the `spec` of MetalLB's own object.

use super::{
    cluster::Labels,
    scalars::{AddressRange, Asn, Name, Password, Span, Within},
    selector::{Selector, selects},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MetalLb {
    #[schemars(extend("type" = ["string", "number", "null"]))]
    pub version: Option<String>,
    /// `frr-k8s` when a field needs it, else `native`.
    pub mode: Option<Mode>,
    /// One pool, carved from the lab's network, by default.
    pub pools: Vec<Pool>,
    /// One for all pools by default, unless there are peers.
    pub l2_advertisements: Vec<L2Advertisement>,
    /// With peers, one for the pools that have no L2 advertisement by default.
    pub bgp_advertisements: Vec<BgpAdvertisement>,
    pub peers: Vec<Peer>,
    pub bfd_profiles: Vec<BfdProfile>,
    /// Aliases for communities, which become one Community object.
    pub communities: Vec<Community>,
    /// The Secrets that peers name in `passwordSecret`.
    pub secrets: Vec<PasswordSecret>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Native,
    FrrK8s,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Pool {
    #[serde(skip_serializing)]
    pub name: Name,
    /// For `ipAddressPoolSelectors` to match.
    #[serde(default, skip_serializing)]
    pub labels: Labels,
    /// Subnets or `first-last` ranges. kindlab picks 64 addresses by default.
    #[serde(default)]
    pub addresses: Vec<AddressRange>,
    pub auto_assign: Option<bool>,
    #[serde(rename = "avoidBuggyIPs")]
    pub avoid_buggy_ips: Option<bool>,
    pub service_allocation: Option<ServiceAllocation>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ServiceAllocation {
    pub priority: Option<Within<0, 2_147_483_647>>,
    pub namespaces: Vec<Name>,
    pub namespace_selectors: Vec<Selector>,
    pub service_selectors: Vec<Selector>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct L2Advertisement {
    #[serde(skip_serializing)]
    pub name: Option<Name>,
    pub ip_address_pools: Vec<Name>,
    pub ip_address_pool_selectors: Vec<Selector>,
    pub node_selectors: Vec<Selector>,
    pub service_selectors: Vec<Selector>,
    pub interfaces: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BgpAdvertisement {
    #[serde(skip_serializing)]
    pub name: Option<Name>,
    pub ip_address_pools: Vec<Name>,
    pub ip_address_pool_selectors: Vec<Selector>,
    pub node_selectors: Vec<Selector>,
    pub service_selectors: Vec<Selector>,
    pub peers: Vec<Name>,
    pub aggregation_length: Option<Within<1, 32>>,
    pub aggregation_length_v6: Option<Within<1, 128>>,
    pub local_pref: Option<Within<0, 2_147_483_647>>,
    /// `a:b`, `large:a:b:c`, or an alias.
    pub communities: Vec<String>,
}

/// What the two kinds of advertisement share: what they announce, and from where.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub name: &'a Option<Name>,
    pub pools: &'a [Name],
    pub pool_selectors: &'a [Selector],
    pub nodes: &'a [Selector],
    pub services: &'a [Selector],
}

impl Scope<'_> {
    pub fn covers(&self, pool: &Pool) -> bool {
        self.pools.contains(&pool.name)
            || ((self.pools.is_empty() || !self.pool_selectors.is_empty())
                && selects(self.pool_selectors, &pool.labels))
    }
}

macro_rules! scoped {
    ($($type:ty),*) => {$(
        impl $type {
            pub fn scope(&self) -> Scope<'_> {
                Scope {
                    name: &self.name,
                    pools: &self.ip_address_pools,
                    pool_selectors: &self.ip_address_pool_selectors,
                    nodes: &self.node_selectors,
                    services: &self.service_selectors,
                }
            }
        }
    )*};
}
scoped!(L2Advertisement, BgpAdvertisement);

impl BgpAdvertisement {
    pub fn reaches(&self, peer: &Peer) -> bool {
        self.peers.is_empty() || self.peers.contains(peer.name())
    }
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Peer {
    /// The router's name by default.
    #[serde(skip_serializing)]
    pub name: Option<Name>,
    /// One of the lab's routers. It supplies the peer's address and AS number, and gets the other end's settings.
    #[serde(skip_serializing)]
    pub router: Option<Name>,
    /// The nodes' AS number: 64512 for the first cluster, and counting up, by default.
    #[serde(rename = "myASN")]
    pub my_asn: Option<Asn>,
    #[serde(rename = "peerASN")]
    pub peer_asn: Option<Asn>,
    #[serde(rename = "dynamicASN")]
    pub dynamic_asn: Option<DynamicAsn>,
    #[serde(rename = "localASN")]
    pub local_asn: Option<Asn>,
    pub peer_address: Option<IpAddr>,
    pub interface: Option<String>,
    pub peer_port: Option<Within<1, 16_384>>,
    pub source_address: Option<IpAddr>,
    #[serde(rename = "routerID")]
    pub router_id: Option<Ipv4Addr>,
    pub hold_time: Option<Span>,
    pub keepalive_time: Option<Span>,
    pub connect_time: Option<Span>,
    pub password: Option<Password>,
    pub password_secret: Option<SecretReference>,
    pub ebgp_multi_hop: Option<bool>,
    pub bfd_profile: Option<Name>,
    pub vrf: Option<String>,
    pub node_selectors: Vec<Selector>,
    pub enable_graceful_restart: Option<bool>,
    pub dual_stack_address_family: Option<bool>,
    #[serde(rename = "disableMP")]
    pub disable_mp: Option<bool>,
}

impl Peer {
    pub fn name(&self) -> &Name {
        self.name.as_ref().expect("loading names every peer")
    }

    /// The first field that is set and that native mode refuses.
    fn frr_field(&self) -> Option<&'static str> {
        let fields = [
            ("bfdProfile", self.bfd_profile.is_some()),
            ("dynamicASN", self.dynamic_asn.is_some()),
            ("localASN", self.local_asn.is_some()),
            ("interface", self.interface.is_some()),
            ("keepaliveTime", self.keepalive_time.is_some()),
            ("connectTime", self.connect_time.is_some()),
            ("vrf", self.vrf.is_some()),
            ("enableGracefulRestart", self.enable_graceful_restart == Some(true)),
            ("dualStackAddressFamily", self.dual_stack_address_family == Some(true)),
            ("disableMP", self.disable_mp == Some(true)),
        ];
        fields.into_iter().find_map(|(field, set)| set.then_some(field))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DynamicAsn {
    Internal,
    External,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretReference {
    pub name: Name,
    pub namespace: Option<Name>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordSecret {
    pub name: Name,
    pub password: Password,
}

/// Intervals are in milliseconds.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BfdProfile {
    #[serde(skip_serializing)]
    pub name: Option<Name>,
    pub receive_interval: Option<Within<10, 60_000>>,
    pub transmit_interval: Option<Within<10, 60_000>>,
    pub detect_multiplier: Option<Within<2, 255>>,
    pub echo_interval: Option<Within<10, 60_000>>,
    pub echo_mode: Option<bool>,
    pub passive_mode: Option<bool>,
    pub minimum_ttl: Option<Within<1, 254>>,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Community {
    pub name: String,
    pub value: String,
}

impl MetalLb {
    pub fn uses_ipv6(&self, family: super::cluster::IpFamily) -> bool {
        family != super::cluster::IpFamily::Ipv4
            || self.pools.iter().flat_map(|it| &it.addresses).any(|it| it.first.is_ipv6())
    }

    pub fn is_before_0_16(&self) -> bool {
        super::versions::release(&super::versions::METALLB, self.version.as_deref())
            .is_some_and(|it| it.0.starts_with("0.15."))
    }

    pub fn profile(&self, peer: &Peer) -> Option<&BfdProfile> {
        self.bfd_profiles.iter().find(|it| it.name.is_some() && it.name == peer.bfd_profile)
    }

    pub fn password<'a>(&'a self, peer: &'a Peer) -> Option<&'a Password> {
        let secret =
            peer.password_secret.as_ref().and_then(|wanted| self.secrets.iter().find(|it| it.name == wanted.name));
        peer.password.as_ref().or(secret.map(|it| &it.password))
    }

    pub fn is_l2(&self, pool: &Pool) -> bool {
        self.l2_advertisements.iter().any(|it| it.scope().covers(pool))
    }

    pub fn bgp_for<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a BgpAdvertisement> + Clone {
        self.bgp_advertisements.iter().filter(|it| it.scope().covers(pool))
    }

    /// The first setting that native mode cannot serve: its path, and what it is.
    pub fn needs_frr(&self, ipv6: bool) -> Option<(String, String)> {
        let communities = self
            .bgp_advertisements
            .iter()
            .flat_map(|it| &it.communities)
            .chain(self.communities.iter().map(|it| &it.value));
        let others = [
            (!self.bfd_profiles.is_empty(), "bfdProfiles", "BFD"),
            (communities.into_iter().any(|it| it.starts_with("large:")), "bgpAdvertisements", "a large community"),
            (ipv6 && !self.peers.is_empty(), "peers", "BGP for IPv6"),
        ];
        let field =
            self.peers.iter().enumerate().find_map(|(index, peer)| {
                peer.frr_field().map(|it| (format!("peers/{index}/{it}"), format!("`{it}`")))
            });
        others.into_iter().find(|(used, ..)| *used).map(|(_, path, what)| (path.into(), what.into())).or(field)
    }
}
