//! Calico's own objects.

use super::{Cx, Milestone, Scope, Step, titled};
use crate::{
    addons::calico::{self, ADDON},
    plan::Plan,
};

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (cluster, settings) in plan.lab.clusters.iter().enumerate() {
        let objects = calico::resources(settings, &plan.peerings[cluster].calico);
        if objects.is_empty() {
            continue;
        }
        // BIRD does not turn ready while a peer is down.
        let routers =
            plan.peerings[cluster].calico.iter().map(|it| Milestone::Started(plan.lab.container_name(&it.router)));
        let apply = move |cx: Cx| {
            let objects = objects.clone();
            async move { cx.apply(cluster, &objects).await }
        };
        let step = Step::new(Scope::Api, titled(plan, cluster, "configure calico"), apply);
        steps.push(
            step.needs(routers.chain([Milestone::Defined(cluster, ADDON.name)]))
                .reaches(Milestone::Prepared(cluster, ADDON.name)),
        );
    }
}
