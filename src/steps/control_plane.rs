//! Has kubeadm write a control plane's static pods and start its kubelet.

use super::{
    Cx, Milestone, Outcome, Scope, Step,
    boot::{TUNED_CONFIG, origin},
};
use crate::{
    cluster::apply::Action, error::Result, lab::Name, node::credentials::INSTALL_KUBELET_CERTIFICATE, plan::Plan,
};
use itertools::Itertools;

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (cluster, _) in plan.lab.own_clusters() {
        for node in plan.control_planes(cluster) {
            let (name, written) = (node.name.clone(), Milestone::PodsWritten(node.name.clone()));
            // etcd comes first: an API server that finds it closed backs off for a second.
            let servers = move |cx| {
                write(
                    cx,
                    cluster,
                    name.clone(),
                    "control-plane",
                    &["etcd/local", "kubelet-start", "control-plane/apiserver"],
                )
            };
            let step = Step::new(Scope::Machine, format!("start etcd and the API server on {}", node.name), servers);
            steps.push(step.needs([Milestone::Started(node.name.clone())]).reaches(written.clone()));
            // Started before the API server is ready, these two back off for seconds.
            let name = node.name.clone();
            let clients = move |cx| {
                write(
                    cx,
                    cluster,
                    name.clone(),
                    "controllers",
                    &["control-plane/controller-manager", "control-plane/scheduler"],
                )
            };
            steps.push(
                Step::new(Scope::Machine, format!("start the controllers on {}", node.name), clients)
                    .needs([written, Milestone::ApiAnswers(cluster)]),
            );
        }
    }
}

async fn write(cx: Cx, cluster: usize, node: Name, group: &str, phases: &[&str]) -> Result<Outcome> {
    if cx.has_finished(&node, group) {
        return Ok(Outcome::default());
    }
    let (_, config) = origin(&cx, cluster, None).await?;
    let preparation = if phases.contains(&"kubelet-start") { INSTALL_KUBELET_CERTIFICATE } else { ":" };
    let commands = phases
        .iter()
        .filter(|it| !config.skips(it))
        .map(|it| format!("kubeadm init phase {} --config={TUNED_CONFIG}", it.replace('/', " ")));
    let ran = cx.once(&node, group, &[preparation.into()].into_iter().chain(commands).join("; ")).await?;
    Ok(Outcome::did_if(ran, Action::Created, format!("static pods of {node}")))
}
