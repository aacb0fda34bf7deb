//! The steps that the lab file lists.

pub mod apply;
mod fault;
mod gates;
pub mod helm;
mod run;
pub mod wait;

use super::{Cx, Milestone, Outcome, Scope, Step};
use crate::{
    error::Result,
    lab::{self, Name},
    plan::Plan,
};
use itertools::Itertools;
use std::collections::HashSet;

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    if plan.lab.steps.is_empty() {
        return;
    }
    let built_in = steps.iter().filter(|it| it.precedes_users).map(|it| Milestone::Done(it.name.clone())).collect();
    let ready = super::barrier(steps, "the lab is ready", built_in);
    let faulted = after_faults(&plan.lab.steps);
    let title = |name: &Name| format!("step {name}");
    for (index, own) in plan.lab.steps.iter().enumerate() {
        let scope = match own {
            it if it.run.is_some() || it.fault.is_some() || it.failover.is_some() => Scope::Machine,
            // What it waits for may hold only while the fault does.
            it if it.wait.is_some() && faulted.contains(&it.name) => Scope::Machine,
            _ => Scope::Api,
        };
        let mut step = Step::new(scope, title(&own.name), move |cx| work(cx, index)).needs([ready.clone()]);
        step = step.needs(own.needs.iter().map(|it| Milestone::Done(title(it))));
        steps.push(Step { timeout: own.timeout.map(|it| it.0), precedes_users: false, ..step });
    }
}

/// The `fault` steps, and all that need one, however indirectly.
fn after_faults(steps: &[lab::step::Step]) -> HashSet<&Name> {
    let followers = steps.iter().flat_map(|step| step.needs.iter().map(|it| (it, &step.name))).into_group_map();
    let mut frontier = steps.iter().filter(|it| it.fault.is_some()).map(|it| &it.name).collect_vec();
    let mut found: HashSet<_> = frontier.iter().copied().collect();
    while let Some(name) = frontier.pop() {
        frontier.extend(followers.get(name).into_iter().flatten().filter(|it| found.insert(**it)));
    }
    found
}

async fn work(cx: Cx, index: usize) -> Result<Outcome> {
    let step = &cx.plan.lab.steps[index];
    match step {
        lab::step::Step { apply: Some(_), .. } => apply::run(&cx, step).await,
        lab::step::Step { helm: Some(chart), .. } => helm::run(&cx, step, chart).await,
        lab::step::Step { wait: Some(waits), .. } => wait::run(&cx, step, waits).await,
        lab::step::Step { fault: Some(it), .. } => fault::inject(&cx, it).await,
        lab::step::Step { failover: Some(it), .. } => fault::measure(&cx, step, it).await,
        _ => run::run(&cx, step).await,
    }
}

fn cluster(cx: &Cx, step: &lab::step::Step) -> usize {
    cx.plan.lab.cluster_of(step).expect("a step that needs a cluster is checked to have one")
}

fn namespace(step: &lab::step::Step) -> &str {
    step.namespace.as_deref().unwrap_or("default")
}
