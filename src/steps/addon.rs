//! Installs an add-on from its manifest: all but its workloads as soon as the API answers, and those once their images are there.

use super::{Cx, Milestone, Outcome, Scope, Step, titled};
use crate::{
    addons::{self, metallb},
    cluster::{
        Resource,
        targets::{Target, Test},
    },
    error::{Context, Result},
    object::{CRD, Object},
    plan::Plan,
};
use itertools::Itertools;

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (cluster, settings) in plan.lab.clusters.iter().enumerate() {
        for (index, addon) in addons::ALL.iter().enumerate().filter(|(_, it)| (it.manifest)(settings).is_some()) {
            let (name, title) = (addon.name, |text: String| titled(plan, cluster, &text));
            let step = Step::new(Scope::Api, title(format!("apply {name}'s CRDs and roles")), move |cx| {
                define(cx, cluster, index)
            });
            steps.push(step.needs([Milestone::ApiServes(cluster)]).reaches(Milestone::Defined(cluster, name)));
            let step =
                Step::new(Scope::Api, title(format!("apply {name}'s workloads")), move |cx| deploy(cx, cluster, index));
            let needs = [
                Milestone::Defined(cluster, name),
                Milestone::ImagesLoaded(cluster, name),
                Milestone::Prepared(cluster, name),
            ];
            // Calico reads the pod range from kubeadm's ConfigMap, and without it would take one of its own.
            let cluster_is_there = [Milestone::Configured(cluster), Milestone::ApiAnswers(cluster)];
            steps.push(step.needs(needs).needs(cluster_is_there).reaches(Milestone::Deployed(cluster, name)));
            let mut step = Step::new(Scope::Gate, title(format!("{name} is rolled out")), move |cx| {
                rolled_out(cx, cluster, index)
            });
            step.precedes_users = settings.can_run_pods();
            steps.push(
                step.needs([Milestone::Deployed(cluster, name), Milestone::Retired(cluster)])
                    .reaches(Milestone::RolledOut(cluster, name)),
            );
        }
    }
}

/// The add-on's objects, fitted to the cluster.
pub async fn manifest(cx: &Cx, cluster: usize, addon: usize) -> Result<&Vec<Object>> {
    cx.clusters[cluster].manifests[addon]
        .get_or_try_init(|| addons::ALL[addon].objects(cx.plan.cluster(cluster), &cx.plan.lab.supply))
        .await
}

async fn define(cx: Cx, cluster: usize, addon: usize) -> Result<Outcome> {
    let mut objects = manifest(&cx, cluster, addon).await?.iter().filter(|it| !it.is_workload()).cloned().collect_vec();
    if let Some(namespace) = objects.iter().find(|it| it.kind() == "Secret").and_then(|it| it.id().namespace) {
        let existing = cx
            .api(cluster)
            .list(&format!("/api/v1/namespaces/{namespace}/secrets"), &[])
            .await
            .context("cannot list Secrets")?;
        metallb::fill_secrets(&mut objects, &existing)?;
    }
    let outcome = cx.apply(cluster, &objects).await?;
    let is_settled = |it: &Object| outcome.changes.is_empty() && cx.inventory(cluster).has_seen_established(it.name());
    let definitions = objects.iter().filter(|it| it.kind() == CRD && !is_settled(it));
    cx.gate(cluster, &definitions.map(|it| Target::definition(it.name())).collect_vec()).await?;
    Ok(outcome)
}

async fn deploy(cx: Cx, cluster: usize, addon: usize) -> Result<Outcome> {
    cx.apply(cluster, &manifest(&cx, cluster, addon).await?.iter().filter(|it| it.is_workload()).cloned().collect_vec())
        .await
}

async fn rolled_out(cx: Cx, cluster: usize, addon: usize) -> Result<Outcome> {
    let settings = cx.plan.cluster(cluster);
    if let Some(outcome) = super::cluster_gates::without_networking(&cx, cluster) {
        return Ok(outcome);
    }
    let objects = manifest(&cx, cluster, addon).await?;
    let services = objects.iter().filter(|it| it.kind() == "APIService");
    let services = services
        .map(|it| Target::named(Resource::built_in(it.api_version(), it.kind(), false), None, it.name(), Test::Rule));
    let targets = objects.iter().filter(|it| it.is_workload()).map(|it| {
        Target::workload(
            it.kind(),
            it.value["metadata"]["namespace"].as_str().unwrap_or("default"),
            it.name(),
            settings.nodes.len().max(1),
        )
    });
    cx.gate(cluster, &targets.chain(services).collect_vec()).await.map(|()| Outcome::default())
}
