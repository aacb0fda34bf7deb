//! Removes what kindlab applied and the file no longer has, once every step has claimed its objects.

use super::{Cx, Milestone, Mode, Outcome, Scope, Step, titled, user};
use crate::{cluster::apply::Action, error::Result, plan::Plan};

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    let claiming = steps
        .iter()
        .filter(|it| it.scope == Scope::Api && !it.is_barrier)
        .map(|it| Milestone::Done(it.name.clone()))
        .collect();
    let claimed = super::barrier(steps, "all objects are applied", claiming);
    for cluster in 0..plan.lab.clusters.len() {
        steps.push(
            Step::new(Scope::Change, titled(plan, cluster, "remove old objects"), move |cx| prune(cx, cluster))
                .needs([claimed.clone()]),
        );
    }
}

async fn prune(cx: Cx, cluster: usize) -> Result<Outcome> {
    let changes = cx.inventory(cluster).prune(cx.options.prune_all, cx.mode == Mode::Diff).await?;
    let outcome = Outcome { changes, ..Outcome::default() }.and(user::helm::prune(&cx, cluster).await?);
    for kept in outcome.changes.iter().filter(|it| it.action == Action::Kept) {
        cx.options
            .note(&format!("{} is no longer in the file, but may hold data: `--prune-all` removes it", kept.object));
    }
    Ok(outcome)
}
