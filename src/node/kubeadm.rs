//! A node's `/kind/kubeadm.conf`: the documents that kind would write, with the user's patches.

use super::{API_PORT, Node, arguments, internal_endpoint, patch};
use crate::{
    engine::Host,
    error::{Error, Result},
    json::{Json, without_unset},
    lab::{
        cluster::{IpFamily, ProxyMode, Role},
        versions::Minor,
    },
    yaml,
};
use itertools::Itertools;
use serde_json::{Value, json};

pub const CONFIG: &str = "/kind/kubeadm.conf";
/// A worker's own credentials, which spare `kubeadm join` the wait for a signed `cluster-info` and for a certificate.
pub const DISCOVERY: &str = "/kind/discovery.conf";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    V1Beta3,
    V1Beta4,
}

impl Api {
    pub fn for_kubernetes(version: Minor) -> Self {
        if version >= Minor(36) { Self::V1Beta4 } else { Self::V1Beta3 }
    }

    pub fn name(self) -> &'static str {
        ["kubeadm.k8s.io/v1beta3", "kubeadm.k8s.io/v1beta4"][self as usize]
    }

    pub fn lists_arguments(self) -> bool {
        self == Self::V1Beta4
    }
}

#[derive(Debug, Clone)]
pub struct Config {
    pub api: Api,
    pub cluster: Value,
    pub init: Value,
    pub join: Value,
    pub kubelet: Value,
    /// Null without kube-proxy.
    pub proxy: Value,
}

impl Config {
    /// `version` is the node's own, like `v1.34.3`.
    pub fn new(node: &Node, version: &str, token: &str, host: &Host) -> Result<Self> {
        let mut config = Self::unpatched(node, version, token, host)?;
        for patch in patch::all(node.cluster, node.settings) {
            patch.apply(&mut config, node)?;
        }
        Ok(config)
    }

    pub fn unpatched(node: &Node, version: &str, token: &str, host: &Host) -> Result<Self> {
        let api = Api::for_kubernetes(version.parse().map_err(Error::failed)?);
        let (cluster, networking) = (node.cluster, &node.cluster.networking);
        let mut gates = cluster.feature_gates.clone();
        gates.extend(host.rootless.then(|| ("KubeletInUserNamespace".into(), true)));
        let gates = Some(&gates).filter(|it| !it.is_empty());
        let gate_flag = gates.map(|it| it.iter().map(|(name, on)| format!("{name}={on}")).join(","));
        let assignments =
            |map: &crate::lab::cluster::Labels| map.iter().map(|(key, value)| format!("{key}={value}")).join(",");
        let if_ipv6 = |address: &'static str| (networking.ip_family == IpFamily::Ipv6).then_some(address);
        let if_rootless = host.rootless.then_some("0s");
        let proxied = networking.kube_proxy_mode != ProxyMode::None;
        let endpoint = json!({"advertiseAddress": node.addresses[0], "bindPort": API_PORT});
        let registration = json!({"criSocket": "unix:///run/containerd/containerd.sock", "kubeletExtraArgs": {
            "node-ip": node.addresses.iter().join(","),
            "provider-id": format!("kind://{}/{}/{}", host.provider(), cluster.kind_name(), node.name),
            "node-labels": assignments(&node.settings.labels),
        }});
        let document = |api_version: &str, kind: &str, body: Value| {
            let mut document = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "config"}});
            json_patch::merge(&mut document, &without_unset(body));
            arguments::reshape(&mut document, api.lists_arguments());
            document
        };
        let proxy = json!({
            "mode": networking.kube_proxy_mode, "featureGates": gates, "iptables": {"minSyncPeriod": "1s"},
            // A container may not set the host's conntrack limits.
            "conntrack": {
                "maxPerCore": 0, "tcpEstablishedTimeout": if_rootless, "tcpCloseWaitTimeout": if_rootless,
                "tcpBeLiberal": (networking.kube_proxy_mode == ProxyMode::Nftables && !host.rootless).then_some(true),
            },
        });
        Ok(Self {
            api,
            cluster: document(
                api.name(),
                "ClusterConfiguration",
                json!({
                    "kubernetesVersion": version, "clusterName": cluster.kind_name(), "controlPlaneEndpoint": internal_endpoint(cluster),
                    "apiServer": {
                        "certSANs": ["localhost", networking.api_address()],
                        "extraArgs": {"runtime-config": assignments(&cluster.runtime_config), "feature-gates": gate_flag},
                    },
                    "controllerManager": {"extraArgs": {"feature-gates": gate_flag, "enable-hostpath-provisioner": "true", "bind-address": if_ipv6("::")}},
                    "scheduler": {"extraArgs": {"feature-gates": gate_flag, "bind-address": if_ipv6("::1")}},
                    "networking": {"podSubnet": networking.pod_subnet, "serviceSubnet": networking.service_subnet},
                }),
            ),
            init: document(
                api.name(),
                "InitConfiguration",
                json!({
                    "bootstrapTokens": [{"token": token}], "localAPIEndpoint": endpoint, "nodeRegistration": registration,
                    "skipPhases": if proxied { json!(["preflight"]) } else { json!(["preflight", "addon/kube-proxy"]) },
                }),
            ),
            join: document(
                api.name(),
                "JoinConfiguration",
                json!({
                    "controlPlane": (node.settings.role == Role::ControlPlane).then(|| json!({"localAPIEndpoint": endpoint})),
                    "nodeRegistration": registration, "skipPhases": ["preflight"],
                    "discovery": {"bootstrapToken": {"apiServerEndpoint": internal_endpoint(cluster), "token": token, "unsafeSkipCAVerification": true}},
                }),
            ),
            kubelet: document(
                "kubelet.config.k8s.io/v1beta1",
                "KubeletConfiguration",
                json!({
                    "cgroupDriver": "systemd", "cgroupRoot": "/kubelet", "failSwapOn": false, "featureGates": gates,
                    "address": if_ipv6("::"), "healthzBindAddress": if_ipv6("::"),
                    // The node's disk is the host's, whose fullness is not the kubelet's to act on.
                    "imageGCHighThresholdPercent": 100, "evictionHard": {"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"},
                }),
            ),
            proxy: if proxied {
                document("kubeproxy.config.k8s.io/v1alpha1", "KubeProxyConfiguration", proxy)
            } else {
                Value::Null
            },
        })
    }

    pub fn documents_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        [&mut self.cluster, &mut self.init, &mut self.join, &mut self.kubelet, &mut self.proxy]
            .into_iter()
            .filter(|it| !it.is_null())
    }

    /// The documents without `metadata`, which is there only for patches to match.
    pub fn documents(mut self) -> Vec<Value> {
        let strip = |document: &mut Value| {
            json_patch::merge(document, &json!({"metadata": null}));
            document.take()
        };
        self.documents_mut().map(strip).collect()
    }

    pub fn to_yaml(&self) -> String {
        yaml::to_stream(&self.clone().documents())
    }

    /// Whether `skipPhases` names a phase of `kubeadm init`, or its parent.
    pub fn skips(&self, phase: &str) -> bool {
        self.init["skipPhases"].items().iter().any(|it| it == phase || phase.starts_with(&format!("{}/", it.text())))
    }

    pub fn service_range(&self) -> Option<ipnet::IpNet> {
        self.cluster["networking"]["serviceSubnet"].text().split(',').next()?.trim().parse().ok()
    }

    pub fn dns_domain(&self) -> &str {
        self.cluster["networking"]["dnsDomain"].as_str().unwrap_or("cluster.local")
    }
}

/// A bootstrap token of the cluster's own, where kind has one fixed token for all. Nobody without the key can guess it.
pub fn token(secret_key: &str) -> String {
    let digest = crate::digest::sha256(format!("bootstrap token {secret_key}"));
    format!("{}.{}", &digest[..6], &digest[6..22])
}
