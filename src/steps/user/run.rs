//! `run`: a command, on this machine or in one of the lab's containers.

use crate::{
    cluster::vigil::Finding,
    error::{ErrorKind, Result},
    lab::step::Step,
    process::{self, last_lines},
    readiness::Verdict,
    steps::{Cx, Outcome},
};
use itertools::Itertools;
use serde_json::json;

pub async fn run(cx: &Cx, step: &Step) -> Result<Outcome> {
    // A command may not be safe to run twice, so no failure of it counts as transient.
    let outcome = attempt(cx, step).await.map_err(|error| error.of_kind(ErrorKind::Failed))?;
    (0..cx.plan.lab.clusters.len()).for_each(|it| cx.inventory(it).forget_listings());
    Ok(outcome)
}

async fn attempt(cx: &Cx, step: &Step) -> Result<Outcome> {
    let (lab, variables) = (&cx.plan.lab, &cx.plan.variables);
    let words: Vec<_> = step.run.iter().flatten().map(|it| variables.fill_text(it)).try_collect()?;
    let own: Vec<_> =
        step.env.iter().map(|(name, value)| variables.fill_text(value).map(|it| (name.clone(), it))).try_collect()?;
    let (environment, what) = (variables.environment().chain(own).collect_vec(), format!("`{}`", words[0]));
    let mut wait = cx.vigil.wait();
    wait.record(vec![Finding::about(&what, Verdict::waiting("it is still running"))]);
    let output = match step.inside.as_ref().and_then(|it| cx.plan.member(it)) {
        Some(member) => {
            let settings =
                json!({"Env": environment.iter().map(|(name, value)| format!("{name}={value}")).collect_vec()});
            let attached = cx.engine()?.attach(&member.container, &words, settings).await?;
            cx.engine()?.finish(&attached.id, attached.output).await
        }
        None => {
            // The step's own cluster comes first, and so is current. With none, the user's current context must not be.
            let clusters = lab
                .cluster_of(step)
                .into_iter()
                .chain(0..lab.clusters.len())
                .unique()
                .filter_map(|it| cx.clusters[it].kubeconfig.get());
            let files = clusters
                .flat_map(std::env::split_paths)
                .chain(lab.clusters.is_empty().then(|| cx.store.directory.join("no-cluster")));
            let mut command = process::command(if words[0].contains('/') {
                lab.directory.join(&words[0])
            } else {
                words[0].clone().into()
            });
            command
                .args(&words[1..])
                .current_dir(&lab.directory)
                .env("KUBECONFIG", std::env::join_paths(files.unique()).unwrap_or_default())
                .envs(environment);
            process::run(command, b"").await
        }
    };
    wait.record(Vec::new());
    Ok(Outcome::saw(last_lines(&output?.checked(&what)?.text(), 40)))
}
