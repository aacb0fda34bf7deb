//! A cluster: every field of kind's `Cluster`, and kindlab's additions.

use super::{
    calico::Calico,
    metallb::MetalLb,
    scalars::{Name, Subnets, Within, as_text},
    versions::Minor,
};
use crate::image::Image;
pub use crate::protocol::Protocol;
use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::PathBuf,
};

pub type Labels = BTreeMap<String, String>;
/// 0 lets kindlab pick a free port and keep it; -1 lets the engine pick one at every start.
pub type Port = Within<-1, 65_535>;

/// Set on nodes only when a cluster spans networks, so that each peers with its own router.
pub const NETWORK_LABEL: &str = "kindlab.io/network";
pub const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cluster {
    /// The lab's name by default.
    pub name: Option<Name>,
    /// A kubeconfig context. With it, kindlab uses that cluster instead of making one, and never deletes it.
    pub context: Option<String>,
    /// The Kubernetes version, such as `1.36`, for nodes that name no image.
    pub kubernetes: Option<Minor>,
    /// Short for a control plane and this many workers in `nodes`.
    pub workers: Option<Within<0, 500>>,
    pub nodes: Vec<Node>,
    /// The network of nodes that name none. The lab's first by default.
    pub network: Option<Name>,
    /// Clusters on one network route to each other's pods and Services, unless they differ in this.
    #[schemars(with = "Option<serde_json::Value>")]
    pub mesh: Option<String>,
    pub networking: Networking,
    pub feature_gates: BTreeMap<String, bool>,
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub runtime_config: BTreeMap<String, String>,
    /// Merge patches for every node's kubeadm documents.
    pub kubeadm_config_patches: Vec<String>,
    #[serde(rename = "kubeadmConfigPatchesJSON6902")]
    pub kubeadm_json_patches: Vec<JsonPatch>,
    /// TOML merged into every node's containerd configuration.
    pub containerd_config_patches: Vec<String>,
    #[serde(rename = "containerdConfigPatchesJSON6902")]
    pub containerd_json_patches: Vec<String>,
    /// Installs Calico in place of the default CNI.
    pub calico: Option<Calico>,
    /// Installs MetalLB. Empty, it gives a working L2 pool.
    pub metallb: Option<MetalLb>,
    /// Add-ons that take no settings, such as `metrics-server`.
    pub addons: Vec<Name>,
    /// The name that kind knows the cluster by, which `--name` changes.
    #[serde(skip)]
    pub kind_name: Option<Name>,
}

impl Cluster {
    pub fn name(&self) -> &Name {
        self.name.as_ref().expect("loading names every cluster")
    }

    pub fn kind_name(&self) -> &Name {
        self.kind_name.as_ref().unwrap_or(self.name())
    }

    /// The name of its context in a kubeconfig.
    pub fn kube_context(&self) -> String {
        self.context.clone().unwrap_or_else(|| format!("kind-{}", self.kind_name()))
    }

    /// The nodes with their container names, which are kind's.
    pub fn named_nodes(&self) -> impl Iterator<Item = (Name, &Node)> {
        let mut counts = [0, 0];
        self.nodes.iter().map(move |node| {
            counts[node.role as usize] += 1;
            let number =
                Some(counts[node.role as usize]).filter(|it| *it > 1).map_or(String::new(), |it: u32| it.to_string());
            (Name::derived(format!("{}-{}{number}", self.kind_name(), node.role)), node)
        })
    }

    pub fn control_planes(&self) -> usize {
        self.nodes.iter().filter(|it| it.role == Role::ControlPlane).count()
    }

    pub fn has_default_cni(&self) -> bool {
        !self.networking.disable_default_cni && self.calico.is_none()
    }

    /// Whether pods can run and reach Services without help from the user's steps.
    pub fn has_own_networking(&self) -> bool {
        (self.has_default_cni() || self.calico.is_some()) && self.networking.kube_proxy_mode != ProxyMode::None
    }

    /// Like [`Self::has_own_networking`], taking for granted that someone else's cluster has it.
    pub fn can_run_pods(&self) -> bool {
        self.context.is_some() || self.has_own_networking()
    }

    pub fn ranges(&self) -> impl Iterator<Item = IpNet> {
        self.networking.pod_subnet.0.iter().chain(&self.networking.service_subnet.0).copied()
    }
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Node {
    pub role: Role,
    pub image: Option<Image>,
    /// The cluster's network by default.
    pub network: Option<Name>,
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub labels: Labels,
    pub extra_mounts: Vec<Mount>,
    pub extra_port_mappings: Vec<PortMapping>,
    pub kubeadm_config_patches: Vec<String>,
    #[serde(rename = "kubeadmConfigPatchesJSON6902")]
    pub kubeadm_json_patches: Vec<JsonPatch>,
    /// Whether neither the file nor a flag named `image`.
    #[serde(skip)]
    pub has_pinned_image: bool,
}
as_text!(Image, {"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9._:/@-]*$"});

impl Node {
    pub fn image(&self) -> &Image {
        self.image.as_ref().expect("loading gives every node an image")
    }

    pub fn network(&self) -> &Name {
        self.network.as_ref().expect("loading gives every node a network")
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    ControlPlane,
    Worker,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Networking {
    pub ip_family: IpFamily,
    /// Where the host reaches the API server. Loopback by default.
    pub api_server_address: Option<IpAddr>,
    pub api_server_port: Option<Port>,
    pub pod_subnet: Subnets,
    pub service_subnet: Subnets,
    #[serde(rename = "disableDefaultCNI")]
    pub disable_default_cni: bool,
    pub kube_proxy_mode: ProxyMode,
    /// Replaces the nodes' DNS search domains. Absent, they are inherited.
    pub dns_search: Option<Vec<String>>,
}

impl Networking {
    pub fn api_address(&self) -> IpAddr {
        self.api_server_address.unwrap_or(self.ip_family.loopback())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IpFamily {
    #[default]
    Ipv4,
    Ipv6,
    Dual,
}

impl IpFamily {
    pub fn has(self, address: IpAddr) -> bool {
        self == Self::Dual || address.is_ipv4() == (self == Self::Ipv4)
    }

    pub fn loopback(self) -> IpAddr {
        if self == Self::Ipv6 { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.into() }
    }

    pub fn wildcard(self) -> IpAddr {
        if self == Self::Ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProxyMode {
    #[default]
    Iptables,
    Ipvs,
    Nftables,
    None,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Mount {
    pub host_path: PathBuf,
    pub container_path: String,
    #[serde(default)]
    pub read_only: bool,
    #[serde(default)]
    pub selinux_relabel: bool,
    #[serde(default)]
    pub propagation: Propagation,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Propagation {
    #[default]
    None,
    HostToContainer,
    Bidirectional,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PortMapping {
    pub container_port: Within<1, 65_535>,
    pub host_port: Option<Port>,
    /// Every address of the host by default, as with kind.
    pub listen_address: Option<IpAddr>,
    #[serde(default)]
    pub protocol: Protocol,
}

as_text!(Protocol, {"type": "string", "pattern": "^([tT][cC][pP]|[uU][dD][pP]|[sS][cC][tT][pP])$"});

/// RFC 6902 operations for one kubeadm document.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JsonPatch {
    #[serde(default)]
    pub group: String,
    #[serde(default)]
    pub version: String,
    pub kind: String,
    pub patch: String,
}
