//! The steps that the lab file lists.

pub mod apply;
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

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    if plan.lab.steps.is_empty() {
        return;
    }
    // One milestone stands for all the built-in steps, so that edges grow with their sum and not their product.
    let built_in: Vec<_> =
        steps.iter().filter(|it| it.precedes_users).map(|it| Milestone::Done(it.name.clone())).collect();
    steps.push(
        Step::new(Scope::Api, String::new(), async |_| Ok(Outcome::default()))
            .needs(built_in)
            .reaches(Milestone::LabReady),
    );
    let title = |name: &Name| format!("step {name}");
    for (index, own) in plan.lab.steps.iter().enumerate() {
        let scope = match own {
            it if it.run.is_some() => Scope::Machine,
            _ => Scope::Api,
        };
        let mut step = Step::new(scope, title(&own.name), move |cx| work(cx, index)).needs([Milestone::LabReady]);
        step = step.needs(own.needs.iter().map(|it| Milestone::Done(title(it))));
        steps.push(Step { timeout: own.timeout.map(|it| it.0), precedes_users: false, ..step });
    }
}

async fn work(cx: Cx, index: usize) -> Result<Outcome> {
    let step = &cx.plan.lab.steps[index];
    match step {
        lab::step::Step { apply: Some(_), .. } => apply::run(&cx, step).await,
        lab::step::Step { helm: Some(chart), .. } => helm::run(&cx, step, chart).await,
        lab::step::Step { wait: Some(waits), .. } => wait::run(&cx, step, waits).await,
        _ => run::run(&cx, step).await,
    }
}

fn cluster(cx: &Cx, step: &lab::step::Step) -> usize {
    cx.plan.lab.cluster_of(step).expect("a step that needs a cluster is checked to have one")
}

fn namespace(step: &lab::step::Step) -> &str {
    step.namespace.as_deref().unwrap_or("default")
}
