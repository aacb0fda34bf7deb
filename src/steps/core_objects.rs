//! What every kind cluster has: kubeadm's ConfigMaps and roles, CoreDNS, kube-proxy, the default CNI and storage class.
//!
//! They are applied once. What the user then makes of them is theirs.

use super::{
    Cx, Milestone, Outcome, Scope, Step,
    boot::{origin, preloaded},
    titled,
};
use crate::{
    addons::edit,
    cluster::apply::{Action, Applier},
    error::Result,
    lab::Name,
    node::{credentials::SUPER_ADMIN, kubeadm::CONFIG, registry},
    plan::Plan,
    yaml,
};

const APPLIED: &str = "core-objects";

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (cluster, _) in plan.lab.own_clusters() {
        let (api, first) = (Milestone::ApiServes(cluster), plan.control_planes(cluster).remove(0).name);
        let step = |name, phase| {
            Step::new(Scope::Machine, titled(plan, cluster, name), move |cx| run_phase(cx, cluster, phase))
                .needs([api.clone()])
        };
        steps.push(step("upload kubeadm's configuration", "upload-config all").reaches(Milestone::Configured(cluster)));
        steps.push(step("make the bootstrap token", "bootstrap-token --skip-token-print"));
        let printed = titled(plan, cluster, "prepare the core objects");
        steps.push(
            Step::new(Scope::Machine, printed.clone(), move |cx| prepare(cx, cluster))
                .needs([Milestone::PodsWritten(first)]),
        );
        let step =
            Step::new(Scope::Machine, titled(plan, cluster, "apply the core objects"), move |cx| apply(cx, cluster));
        steps.push(step.needs([api.clone(), Milestone::Done(printed)]).reaches(Milestone::CoreApplied(cluster)));
        if let Some(discovery) = registry::discovery(&plan.lab) {
            let publish = move |cx: Cx| {
                let discovery = discovery.clone();
                async move { cx.apply(cluster, &[discovery]).await }
            };
            steps.push(
                Step::new(Scope::Api, titled(plan, cluster, "announce the registry"), publish)
                    .needs([Milestone::ApiAnswers(cluster)]),
            );
        }
    }
}

fn first(cx: &Cx, cluster: usize) -> Name {
    cx.plan.control_planes(cluster).remove(0).name
}

async fn run_phase(cx: Cx, cluster: usize, command: &str) -> Result<Outcome> {
    let (node, phase) = (first(&cx, cluster), command.split(' ').next().unwrap_or(command));
    if cx.has_finished(&node, phase) || origin(&cx, cluster, None).await?.1.skips(phase) {
        return Ok(Outcome::default());
    }
    let ran = cx
        .once(&node, phase, &format!("kubeadm init phase {command} --config={CONFIG} --kubeconfig={SUPER_ADMIN}"))
        .await?;
    Ok(Outcome::did_if(ran, Action::Created, format!("kubeadm's {phase} objects")))
}

/// kubeadm prints its add-ons while the API server starts. Applying them itself, it would hold back to five requests a second.
async fn prepare(cx: Cx, cluster: usize) -> Result<Outcome> {
    let (node, settings) = (first(&cx, cluster), cx.plan.cluster(cluster));
    if cx.has_finished(&node, APPLIED) {
        return Ok(Outcome::default());
    }
    let (_, config) = origin(&cx, cluster, None).await?;
    let mut objects = Vec::new();
    for (addon, field) in [("coredns", "dns"), ("kube-proxy", "proxy")] {
        if !config.skips(&format!("addon/{addon}")) && config.cluster[field]["disabled"] != true {
            let printed = cx
                .exec(&node, &["kubeadm", "init", "phase", "addon", addon, "--print-manifest", "--config", CONFIG])
                .await?
                .text();
            // A line like `[patches] Reading patches` can come before or between the documents.
            objects.extend(yaml::objects(
                addon,
                &itertools::join(printed.lines().filter(|it| !it.starts_with('[')), "\n"),
            )?);
        }
    }
    edit::hasten_probes(&mut objects);
    let image = preloaded(&cx, cx.plan.member(&node).expect("a node is a member")).await?;
    if settings.has_default_cni() {
        objects.extend(image.cni(settings)?);
    }
    objects.extend(image.storage()?);
    let _ = cx.clusters[cluster].core_objects.set(objects);
    Ok(Outcome::default())
}

async fn apply(cx: Cx, cluster: usize) -> Result<Outcome> {
    let Some(objects) = cx.clusters[cluster].core_objects.get() else { return Ok(Outcome::default()) };
    let applied = Applier { inventory: None, manager: "kubeadm", ..cx.applier(cluster) }.apply(objects).await?;
    cx.reach(Milestone::CoreApplied(cluster));
    cx.once(&first(&cx, cluster), APPLIED, ":").await?;
    Ok(Outcome::applied(&applied))
}
