//! MetalLB's own objects, applied once its webhooks answer.

use super::{Cx, Milestone, Outcome, Scope, Step, cluster_gates::without_networking, titled};
use crate::{
    addons::metallb::{self, ADDON, NAMESPACE},
    cluster::{
        apply::{MANAGERS, is_marked_by},
        targets::Target,
    },
    error::Result,
    lab::metallb::Mode,
    object::Object,
    plan::Plan,
};

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (cluster, settings) in plan.lab.clusters.iter().enumerate() {
        let Some(metallb) = &settings.metallb else { continue };
        let answers = titled(plan, cluster, "metallb's webhook answers");
        // An early dial would leave a speaker backing off.
        let routers =
            metallb.peers.iter().flat_map(|it| &it.router).map(|it| Milestone::Started(plan.lab.container_name(it)));
        let gate = Step::new(Scope::Gate, answers.clone(), move |cx| webhook(cx, cluster))
            .needs([Milestone::Deployed(cluster, ADDON.name)]);
        let apply = Step::new(Scope::Api, titled(plan, cluster, "configure metallb"), move |cx| configure(cx, cluster));
        for mut step in [
            gate,
            apply.needs(routers.chain([Milestone::Done(answers)])).reaches(Milestone::Customised(cluster, ADDON.name)),
        ] {
            step.precedes_users = settings.can_run_pods();
            steps.push(step);
        }
    }
}

pub fn resources(plan: &Plan, cluster: usize) -> [Vec<Object>; 2] {
    plan.cluster(cluster)
        .metallb
        .as_ref()
        .map(|it| metallb::resources(it, &plan.peerings[cluster].metallb))
        .unwrap_or_default()
}

/// The controller turns Ready before its webhook listens, so the proof is a dry run.
async fn webhook(cx: Cx, cluster: usize) -> Result<Outcome> {
    if let Some(outcome) = without_networking(&cx, cluster) {
        return Ok(outcome);
    }
    // A call to a Service without endpoints can hang until the webhook's time-out.
    let has_frr = cx.plan.cluster(cluster).metallb.as_ref().is_some_and(|it| it.mode == Some(Mode::FrrK8s));
    let services = ["metallb-webhook-service"].into_iter().chain(has_frr.then_some("frr-k8s-webhook-service"));
    let proxy = cx.plan.cluster(cluster).has_own_networking() && cx.plan.cluster(cluster).context.is_none();
    let proxy = proxy.then(|| Target::workload("DaemonSet", "kube-system", "kube-proxy", 1));
    cx.gate(cluster, &services.map(|it| Target::endpoints(NAMESPACE, it)).chain(proxy).collect::<Vec<_>>()).await?;
    for probe in [metallb::webhook_probe()].into_iter().chain(has_frr.then(metallb::frr_webhook_probe)) {
        cx.api(cluster).webhook_admits(&probe, &cx.vigil).await?;
    }
    Ok(Outcome::default())
}

async fn configure(cx: Cx, cluster: usize) -> Result<Outcome> {
    if let Some(outcome) = without_networking(&cx, cluster) {
        return Ok(outcome);
    }
    let ([pools, users], mut outcome) = (resources(&cx.plan, cluster), Outcome::default());
    if cx.mode == super::Mode::Up {
        // The webhook judges each object against all others, so a renamed pool or peer would clash with its old self.
        let is_stale = |id: &crate::object::ObjectId, live: &serde_json::Value| {
            is_marked_by(live, MANAGERS[0])
                && id.kind.group == "metallb.io"
                && !pools.iter().chain(&users).any(|it| it.id() == *id)
        };
        let clashing = ["IPAddressPool", "BGPPeer", "BGPAdvertisement"];
        outcome.changes = cx
            .inventory(cluster)
            .prune_where(
                |kind| kind.group == "metallb.io" && clashing.contains(&kind.kind.as_str()),
                is_stale,
                false,
                false,
            )
            .await?;
    }
    Ok(outcome.and(cx.apply(cluster, &pools).await?).and(cx.apply(cluster, &users).await?))
}
