//! `apply`: gathers a step's objects, patches them, applies them and gates on them.

use super::{cluster, gates, namespace};
use crate::{
    cluster::{
        apply::{Applied, Applier, MANAGERS},
        webhook,
    },
    download::Download,
    error::{Context, Error, Result},
    lab::step::{Manifest, Step},
    object::Object,
    plan::Plan,
    process,
    steps::{Cx, Mode, Outcome},
    yaml,
};
use futures::future::try_join_all;
use serde_json::json;
use std::path::Path;

/// The step's objects as they would be applied.
pub async fn objects(plan: &Plan, step: &Step) -> Result<Vec<Object>> {
    let mut objects =
        try_join_all(step.apply.iter().flatten().map(|it| read(plan, it)).collect::<Vec<_>>()).await?.concat();
    for (number, patch) in step.patches.iter().enumerate() {
        let mut matching = objects.iter_mut().filter(|it| patch.target.matches(it)).peekable();
        matching.peek().with_context(|| format!("patch {} matches none of the step's objects", number + 1))?;
        for object in matching {
            let goal = format!("patch {} does not apply to {}", number + 1, object.place());
            match &patch.merge {
                Some(merge) => json_patch::merge(&mut object.value, &plan.variables.fill(merge)?),
                None => json_patch::patch(
                    &mut object.value,
                    &serde_json::from_value::<json_patch::Patch>(plan.variables.fill(&json!(patch.json))?)
                        .context(&goal)?,
                )
                .context(&goal)?,
            }
        }
    }
    // A template or a patch can leave anything in place of a name or a map of labels.
    for object in &objects {
        let source = yaml::Source::new(&object.place(), "");
        yaml::objects_of(
            &source,
            Default::default(),
            json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": object.value["metadata"]}),
        )
        .map_err(|problem| {
            Error::failed(problem.message).within(format!("cannot apply {}", object.place())).hint(problem.hint)
        })?;
    }
    Ok(objects)
}

pub fn download(manifest: &Manifest) -> Option<Download> {
    Some(Download { url: manifest.url.clone()?, sha256: manifest.sha256.clone() })
}

async fn read(plan: &Plan, manifest: &Manifest) -> Result<Vec<Object>> {
    let mut objects = match (download(manifest), &manifest.kustomize) {
        (Some(download), _) => download.objects(&plan.lab.supply).await?,
        (_, Some(directory)) => kustomize(&plan.lab.directory, directory).await?,
        _ => manifest.objects.clone(),
    };
    for object in objects.iter_mut().filter(|_| manifest.template) {
        object.value = plan.variables.fill(&object.value).with_context(|| object.place())?;
    }
    match objects.is_empty() {
        true => Err(Error::failed("one of the step's sources holds no object")),
        false => Ok(objects),
    }
}

async fn kustomize(base: &Path, directory: &Path) -> Result<Vec<Object>> {
    let builders = [("kustomize", "build"), ("kubectl", "kustomize")];
    let missing = || {
        Error::failed(format!(
            "cannot build `{}`: neither `kustomize` nor `kubectl` is on the PATH",
            directory.display()
        ))
    };
    let (program, verb) =
        builders.into_iter().find(|(program, _)| which::which(program).is_ok()).ok_or_else(missing)?;
    let mut command = process::command(program);
    command.arg(verb).arg(base.join(directory));
    let built = process::run(command, b"").await?.checked(&format!("`{program} {verb} {}`", directory.display()))?;
    yaml::objects(&format!("the output of {}", directory.display()), &built.text())
}

pub async fn run(cx: &Cx, step: &Step) -> Result<Outcome> {
    if cx.plan.lab.is_recorded {
        return deliver(cx, step, cx.store.applied(&step.name)?).await;
    }
    let objects = objects(&cx.plan, step).await?;
    if cx.mode == Mode::Up {
        cx.store.save_applied(&step.name, &objects)?;
    }
    deliver(cx, step, objects).await
}

pub async fn deliver(cx: &Cx, step: &Step, objects: Vec<Object>) -> Result<Outcome> {
    let (cluster, is_gated) = (cluster(cx, step), step.gate != Some(false));
    let applier = Applier { manager: MANAGERS[1], namespace: namespace(step), ..cx.applier(cluster) };
    let defines_namespace = objects.iter().any(|it| it.kind() == "Namespace" && it.name() == applier.namespace);
    if step.namespace.is_some()
        && !defines_namespace
        && matches!(cx.mode, Mode::Up | Mode::Rehearse)
        && applier.api.get(&format!("/api/v1/namespaces/{}", applier.namespace)).await?.is_none()
    {
        applier
            .api
            .create("/api/v1/namespaces", &json!({"metadata": {"name": applier.namespace}}))
            .await
            .context("cannot create the step's namespace")?;
    }
    let gated = async |applied: Vec<Applied>| match is_gated {
        true => Ok(Outcome::applied(&applied).and(gates::applied(cx, cluster, &applied).await?)),
        false => cx.check_presence(cluster, &applied).await,
    };
    let (open, guarded) = webhook::split_guarded(objects);
    let first = applier.apply(&open).await?;
    // The first gate runs meanwhile, so that a webhook's hopeless pod ends the wait.
    let rest = async {
        if (cx.mode == Mode::Up || cx.mode.only_judges()) && (is_gated || !guarded.is_empty()) {
            applier.api.webhooks_listen(&open, &cx.vigil).await?;
        }
        gated(applier.apply(&guarded).await?).await
    };
    let (first, rest) = tokio::try_join!(gated(first), rest)?;
    Ok(first.and(rest))
}
