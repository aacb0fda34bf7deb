//! Joins each worker, with the credentials that it was given before it booted.

use super::{Cx, Milestone, Outcome, Scope, Step, boot::TUNED_CONFIG, node_health};
use crate::{
    cluster::apply::Action,
    error::Result,
    lab::{Name, cluster::Role},
    node::credentials::INSTALL_KUBELET_CERTIFICATE,
    plan::Plan,
};

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (cluster, _) in plan.lab.own_clusters() {
        for node in plan.nodes(cluster).into_iter().filter(|it| it.settings.role == Role::Worker).map(|it| it.name) {
            let needs =
                [Milestone::Started(node.clone()), Milestone::Configured(cluster), Milestone::ApiAnswers(cluster)];
            steps.push(
                Step::new(Scope::Machine, format!("join {node}"), move |cx| join(cx, cluster, node.clone()))
                    .needs(needs),
            );
        }
    }
}

async fn join(cx: Cx, cluster: usize, node: Name) -> Result<Outcome> {
    if cx.has_finished(&node, "join") {
        return Ok(Outcome::default());
    }
    // kubeadm refuses to join under the name of a Node that is Ready. A new container has no part in one left from before.
    if cx.found.get(&*node).is_none_or(|it| it.is_new())
        && cx.found.contains_key(&*cx.plan.control_planes(cluster)[0].name)
    {
        cx.api(cluster).delete(&format!("/api/v1/nodes/{node}")).await?;
    }
    // The flags are the last file that kubeadm writes before it starts the kubelet.
    let script = format!(
        "{INSTALL_KUBELET_CERTIFICATE}; if [ -s /var/lib/kubelet/kubeadm-flags.env ]; then systemctl restart kubelet; else kubeadm join --config={TUNED_CONFIG}; fi"
    );
    let ran = node_health::watching(&cx, std::slice::from_ref(&node), cx.once(&node, "join", &script)).await?;
    Ok(Outcome::did_if(ran, Action::Created, format!("Node/{node}")))
}
