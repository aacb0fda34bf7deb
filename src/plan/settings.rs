//! The labels by which a later run knows what a container is, and whether the file still describes it.

use crate::{
    digest::sha256,
    engine::Spec,
    json::without_unset,
    lab::cluster::Cluster,
    plan::{Member, Plan, Purpose},
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const PURPOSE_LABEL: &str = "io.kindlab.purpose";
/// On a shared network, the addresses that other labs must leave alone.
pub const POOLS_LABEL: &str = "io.kindlab.pools";
/// A node's is a JSON map from each setting to its digest. Other containers have one digest of everything.
pub const SETTINGS_LABEL: &str = "io.kindlab.settings";

/// What every container of a lab is asked for.
pub fn spec(plan: &Plan, member: &Member) -> Spec {
    let mut spec = Spec::new(plan.lab.name(), &member.container, &member.image);
    spec.label(PURPOSE_LABEL, member.purpose.word());
    if plan.lab.shared_network.is_some() {
        let pools =
            plan.lab.clusters.iter().flat_map(|it| &it.metallb).flat_map(|it| &it.pools).flat_map(|it| &it.addresses);
        spec.label(POOLS_LABEL, itertools::join(pools, ","));
    }
    let networks = member.networks.iter().zip(&member.attachments);
    spec.networks =
        networks.map(|(name, it)| (plan.network(name).engine_name.clone(), it.addresses().collect())).collect();
    spec
}

/// The names and subnets that a container reaches without a proxy.
pub fn direct(plan: &Plan) -> Vec<String> {
    let subnets = plan.networks.iter().flat_map(|it| it.subnets()).chain(plan.bgp_pools()).map(|it| it.to_string());
    subnets.chain(plan.members.iter().map(|it| it.container.to_string())).collect()
}

/// A digest of each setting that is fixed once a node has booted.
pub fn of_node(plan: &Plan, member: &Member) -> BTreeMap<String, String> {
    let Purpose::Node { cluster, node, .. } = member.purpose else { return BTreeMap::new() };
    let cluster: &Cluster = plan.cluster(cluster);
    let (node, registry) = (&cluster.nodes[node], plan.lab.registry.as_ref());
    let mut settings = json!({
        // A later release has other pins, which must not outdate a running lab.
        "image": if node.has_pinned_image { json!(cluster.kubernetes) } else { json!(node.image) },
        "network": node.network, "labels": node.labels, "extraMounts": node.extra_mounts, "extraPortMappings": node.extra_port_mappings,
        "kubeadmConfigPatches": [cluster.kubeadm_config_patches, node.kubeadm_config_patches],
        "kubeadmConfigPatchesJSON6902": [cluster.kubeadm_json_patches, node.kubeadm_json_patches],
        "containerdConfigPatches": [cluster.containerd_config_patches, cluster.containerd_json_patches],
        "mesh": cluster.mesh, "featureGates": cluster.feature_gates, "runtimeConfig": cluster.runtime_config,
        "the number of control planes": cluster.control_planes(),
        "the CNI": [cluster.has_default_cni(), cluster.calico.as_ref().map(|it| it.encapsulation as u8)],
        "registry": registry.map(|it| json!([it.local_port(), it.mirrors, it.caches, it.authorities])),
    });
    for (field, value) in
        json!(cluster.networking).as_object().into_iter().flatten().filter(|(field, _)| *field != "disableDefaultCNI")
    {
        settings[format!("networking.{field}")] = value.clone();
    }
    let digest = |value: &Value| sha256(without_unset(value.clone()).to_string())[..8].to_owned();
    settings.as_object().into_iter().flatten().map(|(field, value)| (field.clone(), digest(value))).collect()
}

/// The settings that differ from those in a node's label. One that the label does not know counts as unchanged.
pub fn changed(plan: &Plan, member: &Member, label: &str) -> Vec<String> {
    let booted: BTreeMap<String, String> = serde_json::from_str(label).unwrap_or_default();
    of_node(plan, member)
        .into_iter()
        .filter(|(field, digest)| booted.get(field).is_some_and(|it| it != digest))
        .map(|(field, _)| field)
        .collect()
}
