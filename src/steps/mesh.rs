//! The gate between clusters: every node is answered by each peer's pods and by its Services.

use super::{
    Cx, Milestone, Outcome, Scope, Step,
    cluster_gates::{ask_dns, resolver, without_networking},
    titled,
};
use crate::{
    error::{Error, Result},
    json::Json,
    plan::Plan,
};
use itertools::Itertools;
use std::net::IpAddr;

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for mesh in plan.lab.meshes() {
        let name = format!("DNS answers in the mesh of {}", plan.cluster(mesh[0]).name());
        let ready = super::barrier(steps, &name, mesh.iter().copied().map(Milestone::DnsAnswers).collect());
        let precedes_users = mesh.iter().all(|it| plan.cluster(*it).has_own_networking());
        for cluster in mesh {
            let name = titled(plan, cluster, "pods and Services answer other clusters");
            steps.push(Step {
                precedes_users,
                ..Step::new(Scope::Gate, name, move |cx| answers(cx, cluster)).needs([ready.clone()])
            });
        }
    }
}

async fn answers(cx: Cx, cluster: usize) -> Result<Outcome> {
    if let Some(outcome) = without_networking(&cx, cluster) {
        return Ok(outcome);
    }
    let Some((service, domain)) = resolver(&cx, cluster).await? else {
        return Ok(Outcome::not_run("the cluster has no DNS to ask"));
    };
    let path = "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices";
    let slices = cx.api(cluster).list(path, &[("labelSelector", "kubernetes.io/service-name=kube-dns")]).await?;
    let ready = slices.iter().flat_map(|it| it["endpoints"].items()).filter(|it| it["conditions"]["ready"] != false);
    let pods = ready.unique_by(|it| it["nodeName"].text()).filter_map(|it| it["addresses"][0].text().parse().ok());
    let addresses: Vec<IpAddr> = pods.chain([service]).collect();
    if addresses.len() < 2 {
        return Err(Error::transient("the cluster's DNS has no ready pod"));
    }
    let peers = cx.plan.lab.peers_of(cluster).map(|it| cx.plan.cluster(it));
    let nodes = peers
        .filter(|it| it.networking.ip_family.has(service))
        .flat_map(|it| it.named_nodes())
        .map(|it| it.0)
        .collect_vec();
    if nodes.is_empty() {
        return Ok(Outcome::not_run("no other cluster has the address family of its DNS"));
    }
    ask_dns(&cx, &nodes, &addresses, &domain).await?;
    Ok(Outcome::saw(format!("{} answer {} nodes", addresses.iter().join(" and "), nodes.len())))
}
