//! Waits for the control planes to register, and marks them as kubeadm and kind would.

use super::{
    Cx, Milestone, Outcome, Scope, Step,
    boot::{origin, preloaded},
    node_health, titled,
};
use crate::{
    addons::metallb::EXCLUDED_LABEL,
    cluster::{
        apply::Action,
        targets::{Target, Test},
    },
    error::{Context, Result},
    json::Json,
    lab::{
        cluster::{CONTROL_PLANE_LABEL, Role},
        versions::Minor,
    },
    node::{Node, credentials::registered_name, kubeadm::Config},
    plan::Plan,
};
use futures::future::try_join_all;
use serde_json::{Value, json};
use std::time::Duration;

const MARKED: &str = "mark-control-plane";
/// A kubelet that started long before its API server has backed off for up to 7 s, and a restart is quicker.
const PATIENCE: Duration = Duration::from_secs(2);

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (cluster, _) in plan.lab.own_clusters() {
        let step =
            Step::new(Scope::Machine, titled(plan, cluster, "mark the control plane"), move |cx| register(cx, cluster));
        steps.push(step.needs([Milestone::ApiAnswers(cluster)]));
    }
}

/// The `nodeRegistration`'s document: a node's InitConfiguration if it is the first, else its JoinConfiguration.
pub async fn registration(cx: &Cx, cluster: usize, node: &Node<'_>) -> Result<Value> {
    let config = match node.cluster.kubeadm_config_patches.len()
        + node.cluster.kubeadm_json_patches.len()
        + node.settings.kubeadm_config_patches.len()
        + node.settings.kubeadm_json_patches.len()
    {
        0 => return Ok(Value::Null),
        _ => Config::new(
            node,
            preloaded(cx, cx.plan.member(&node.name).expect("a node is a member")).await?.version()?,
            "",
            &cx.host,
        )?,
    };
    let is_first = node.settings.role == Role::ControlPlane && node.name == cx.plan.control_planes(cluster)[0].name;
    Ok(if is_first { config.init } else { config.join })
}

async fn register(cx: Cx, cluster: usize) -> Result<Outcome> {
    let planes = cx.plan.control_planes(cluster);
    let unmarked = planes.iter().filter(|it| !cx.has_finished(&it.name, MARKED));
    Ok(try_join_all(unmarked.map(|it| mark(&cx, cluster, it)).collect::<Vec<_>>()).await?.into_iter().collect())
}

async fn mark(cx: &Cx, cluster: usize, node: &Node<'_>) -> Result<Outcome> {
    let document = registration(cx, cluster, node).await?;
    let (name, api) = (registered_name(node, &document), cx.api(cluster));
    let target = [Target::node(name, Test::Exists)];
    if tokio::time::timeout(PATIENCE, cx.gate(cluster, &target)).await.is_err() {
        cx.vigil.forget();
        cx.exec(&node.name, &["systemctl", "restart", "kubelet"]).await?;
    }
    node_health::watching(cx, std::slice::from_ref(&node.name), cx.gate(cluster, &target)).await?;
    if !origin(cx, cluster, None).await?.1.skips(MARKED) {
        // kind lets a lone node run pods and announce addresses.
        let alone = node.cluster.nodes.len() == 1;
        let standard = json!([{"key": CONTROL_PLANE_LABEL, "effect": "NoSchedule"}]);
        let wanted = document["nodeRegistration"]
            .get("taints")
            .unwrap_or(&standard)
            .items()
            .iter()
            .filter(|it| !alone || it["key"] != CONTROL_PLANE_LABEL);
        let (wanted, path): (Vec<_>, _) = (wanted.collect(), format!("/api/v1/nodes/{name}"));
        let attempt = || async {
            let live = api.get(&path).await?.with_context(|| format!("Node/{name} is gone"))?;
            let others = live["spec"]["taints"]
                .items()
                .iter()
                .filter(|it| !wanted.iter().any(|own| own["key"] == it["key"] && own["effect"] == it["effect"]));
            // The controller manager edits the same list, so the patch holds only for the version that was read.
            let mut metadata = json!({"resourceVersion": live["metadata"]["resourceVersion"], "labels": {CONTROL_PLANE_LABEL: "", EXCLUDED_LABEL: (!alone).then_some("")}});
            // Before 1.34, kubeadm's own commands find a node's runtime here.
            if live["status"]["nodeInfo"]["kubeletVersion"].text().parse().is_ok_and(|it: Minor| it < Minor(34)) {
                metadata["annotations"] =
                    json!({"kubeadm.alpha.kubernetes.io/cri-socket": "unix:///run/containerd/containerd.sock"});
            }
            api.merge(&path, &json!({"metadata": metadata, "spec": {"taints": others.chain(wanted.iter().copied()).collect::<Vec<_>>()}})).await
        };
        cx.vigil.retry(attempt).await?;
    }
    cx.once(&node.name, MARKED, ":").await?;
    Ok(Outcome::did(Action::Created, format!("Node/{name}")))
}
