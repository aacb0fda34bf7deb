//! `helm`: a release through the user's own helm, then kindlab's gates on what it installed.

use super::{apply, cluster, gates, namespace};
use crate::{
    cluster::{
        LAB_LABEL,
        apply::{self as applying, Action, Applied, Applier},
        vigil::Vigil,
    },
    digest::sha256,
    download,
    error::{Context, Error, Result},
    json::Json,
    lab::{
        Lab,
        step::{Helm, Step},
    },
    object::{CRD, Object},
    plan::Plan,
    process::{self, Output},
    steps::{Cx, Mode, Outcome},
    supply, yaml,
};
use itertools::Itertools;
use serde_json::Value;
use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

async fn helm(kubeconfig: Option<&OsString>, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output> {
    which::which("helm").map_err(|_| {
        Error::failed("`helm` is not on the PATH").hint("install it: https://helm.sh/docs/intro/install/")
    })?;
    let mut command = process::command("helm");
    // helm's own variables could send it to another cluster.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HELM_KUBE")) {
        command.env_remove(name);
    }
    command.args(arguments).envs(kubeconfig.map(|it| ("KUBECONFIG", it)));
    process::run(command, input).await
}

fn release<'a>(step: &'a Step, chart: &'a Helm) -> &'a str {
    chart.release.as_ref().unwrap_or(&step.name)
}

fn remote_flags(lab: &Lab, chart: &Helm, version: Option<&String>) -> impl Iterator<Item = String> + use<> {
    let flags = [("repo", chart.repo.as_ref()), ("version", version.or(chart.version.as_ref()))];
    // The lab's own registry has no TLS.
    let port = lab.registry.as_ref().and_then(|it| it.local_port());
    let is_own = port.is_some_and(|port| chart.chart.starts_with(&format!("oci://localhost:{port}/")));
    let flags = flags.map(|(flag, value)| Some(format!("--{flag}={}", value?)));
    flags.into_iter().flatten().chain(is_own.then(|| "--plain-http".into()))
}

/// A remote chart's archive in the cache, unless helm may simply take what the network has.
pub async fn archive(lab: &Lab, chart: &Helm) -> Result<Option<PathBuf>> {
    let supply = &lab.supply;
    if chart.is_local() || supply.is_free() {
        return Ok(None);
    }
    let pull = async |version: Option<String>| {
        let directory = tempfile::tempdir().context("cannot make a directory")?;
        let place = [format!("--destination={}", directory.path().display()), "--".into(), chart.chart.clone()];
        let words =
            ["pull".into()].into_iter().chain(remote_flags(lab, chart, version.as_ref())).chain(place).collect_vec();
        helm(None, &words, b"").await?.checked("`helm pull`")?;
        let file = std::fs::read_dir(&directory)
            .ok()
            .and_then(|mut it| it.next()?.ok())
            .context("helm pulled nothing")?
            .path();
        let shown = helm(None, &["show".as_ref(), "chart".as_ref(), file.as_os_str()], b"")
            .await?
            .checked("`helm show chart`")?;
        let version = yaml::values("Chart.yaml", &shown.text())?.pop().map(|it| it["version"].plain());
        Ok((std::fs::read(file).context("cannot read the chart")?, version))
    };
    let key =
        chart.repo.iter().chain([&chart.chart]).map(|it| download::key(it)).chain(chart.version.clone()).join(" ");
    let bytes = supply
        .file(&key, None, pull)
        .await
        .with_context(|| format!("cannot get chart `{}`", download::shown(&chart.chart)))?;
    Ok(Some(supply::directory()?.join(sha256(bytes))))
}

/// What names the release, its chart and its values. The values go in on standard input, where no other user sees them.
async fn arguments(plan: &Plan, step: &Step, chart: &Helm) -> Result<(Vec<String>, String)> {
    let local = |path: &Path| plan.lab.directory.join(path).to_string_lossy().into_owned();
    let cached = archive(&plan.lab, chart).await?;
    let options = remote_flags(&plan.lab, chart, None).filter(|_| cached.is_none());
    let files = chart.values_files.iter().map(|it| local(it)).chain(["-".into()]).map(|it| format!("--values={it}"));
    let source =
        cached.as_deref().or(chart.is_local().then_some(Path::new(&chart.chart))).map_or(chart.chart.clone(), local);
    let words = options.chain(files).chain([
        format!("--namespace={}", namespace(step)),
        "--".into(),
        release(step, chart).into(),
        source,
    ]);
    Ok((words.collect(), plan.variables.fill(chart.values.as_ref().unwrap_or(&serde_json::json!({})))?.to_string()))
}

pub async fn objects(plan: &Plan, step: &Step, chart: &Helm) -> Result<Vec<Object>> {
    let (words, values) = arguments(plan, step, chart).await?;
    let command = ["template", "--include-crds", "--no-hooks"].map(String::from).into_iter().chain(words).collect_vec();
    yaml::objects(
        &format!("chart {}", chart.chart),
        &helm(None, &command, values.as_bytes()).await?.checked("`helm template`")?.text(),
    )
}

/// Of all that goes into the release. helm makes a new revision for every upgrade, even of nothing.
fn digest(plan: &Plan, chart: &Helm, words: &[String], values: &str) -> Result<String> {
    let roots =
        chart.values_files.iter().map(|it| it.as_path()).chain(chart.is_local().then_some(Path::new(&chart.chart)));
    let mut parts = vec![words.join("\n"), values.into()];
    for entry in
        roots.flat_map(|it| walkdir::WalkDir::new(plan.lab.directory.join(it)).follow_links(true).sort_by_file_name())
    {
        let entry = entry.context("cannot read the chart")?;
        if entry.file_type().is_file() {
            parts.push(format!(
                "{} {}",
                entry.path().display(),
                sha256(std::fs::read(entry.path()).context("cannot read the chart")?)
            ));
        }
    }
    Ok(format!("kindlab {}", &sha256(parts.join("\n"))[..16]))
}

async fn status(cx: &Cx, cluster: usize, namespace: &str, release: &str) -> Result<Value> {
    let output = helm(
        cx.clusters[cluster].kubeconfig.get(),
        &["status", "--output=json", "--namespace", namespace, release],
        b"",
    )
    .await?;
    match String::from_utf8_lossy(&output.stderr).contains("release: not found") {
        true => Ok(Value::Null),
        false => serde_json::from_slice(&output.checked("`helm status`")?.stdout).context("helm's answer is not JSON"),
    }
}

pub async fn run(cx: &Cx, step: &Step, chart: &Helm) -> Result<Outcome> {
    if cx.mode == Mode::Rehearse {
        return apply::deliver(cx, step, objects(&cx.plan, step, chart).await?).await;
    }
    let (cluster, name, namespace) = (cluster(cx, step), release(step, chart), namespace(step));
    let (words, values) =
        if cx.mode.only_judges() { Default::default() } else { arguments(&cx.plan, step, chart).await? };
    let digest = if cx.mode.only_judges() { String::new() } else { digest(&cx.plan, chart, &words, &values)? };
    let mut state = status(cx, cluster, namespace, name).await?;
    let mut is_current = state["info"]["status"] == "deployed" && state["info"]["description"] == digest;
    if is_current {
        // An upgrade brings back what someone has deleted.
        let located = locate(cx, cluster, namespace, &yaml::objects(name, state["manifest"].text())?).await?;
        is_current = cx
            .api(cluster)
            .gate(&located.iter().map(Applied::exists).collect_vec(), &Vigil::new(false, drop))
            .await
            .is_ok();
    }
    let outcome = Outcome::did_if(
        !is_current && !cx.mode.only_judges(),
        if state.is_null() { Action::Created } else { Action::Changed },
        format!("release {namespace}/{name}"),
    );
    match cx.mode {
        Mode::Diff => return Ok(outcome),
        Mode::Status | Mode::Resume if state["info"]["status"] != "deployed" => {
            return Err(Error::failed(format!(
                "release `{name}` is {}",
                state["info"]["status"].as_str().unwrap_or("not installed")
            )));
        }
        Mode::Up if !is_current => {
            let record =
                format!("/api/v1/namespaces/{namespace}/secrets/sh.helm.release.v1.{name}.v{}", state["version"]);
            // A killed helm leaves its revision pending, and refuses every later one.
            if state["info"]["status"].text().starts_with("pending")
                && cx
                    .api(cluster)
                    .get(&record)
                    .await?
                    .is_some_and(|it| it["metadata"]["labels"][LAB_LABEL] == **cx.plan.lab.name())
            {
                cx.api(cluster).delete(&record).await?;
            }
            let own = [
                "upgrade".into(),
                "--install".into(),
                "--create-namespace".into(),
                "--output=json".into(),
                format!("--description={digest}"),
                format!("--labels={LAB_LABEL}={}", cx.plan.lab.name()),
            ];
            let output = helm(
                cx.clusters[cluster].kubeconfig.get(),
                &own.into_iter().chain(words).collect_vec(),
                values.as_bytes(),
            )
            .await?;
            // Standard output holds the release's Secrets.
            Output { stdout: Vec::new(), ..output }.checked("`helm upgrade`")?;
            state = status(cx, cluster, namespace, name).await?;
        }
        _ => {}
    }
    if step.gate == Some(false) {
        return Ok(outcome);
    }
    let objects = yaml::objects(&format!("release {name}"), state["manifest"].text())?;
    let located = locate(cx, cluster, namespace, &objects).await?;
    let (gated, ()) =
        tokio::try_join!(gates::applied(cx, cluster, &located), cx.api(cluster).webhooks_listen(&objects, &cx.vigil))?;
    Ok(outcome.and(gated))
}

async fn locate(cx: &Cx, cluster: usize, namespace: &str, objects: &[Object]) -> Result<Vec<Applied>> {
    Applier { mode: applying::Mode::Locate, namespace, ..cx.applier(cluster) }.apply(objects).await
}

/// Uninstalls the lab's releases that no step has any more.
pub async fn prune(cx: &Cx, cluster: usize) -> Result<Outcome> {
    let (lab, mut outcome) = (&cx.plan.lab, Outcome::default());
    let selector = format!("owner=helm,{LAB_LABEL}={}", lab.name());
    let records = cx
        .api(cluster)
        .list("/api/v1/secrets", &[("labelSelector", &selector)])
        .await
        .context("cannot list helm's releases")?;
    let wanted = lab
        .steps
        .iter()
        .filter(|it| lab.cluster_of(it) == Some(cluster))
        .filter_map(|it| Some((namespace(it), release(it, it.helm.as_ref()?))))
        .collect_vec();
    let releases =
        records.iter().map(|it| (it["metadata"]["namespace"].text(), it["metadata"]["labels"]["name"].text()));
    for (namespace, name) in releases.unique().filter(|it| !wanted.contains(it)).collect_vec() {
        let objects = yaml::objects(name, status(cx, cluster, namespace, name).await?["manifest"].text())?;
        // Uninstalling would delete the objects that an `apply` step has taken over.
        if locate(cx, cluster, namespace, &objects)
            .await
            .is_ok_and(|all| all.iter().any(|it| cx.inventory(cluster).is_claimed(&it.id)))
        {
            cx.options.note(&format!(
                "release {namespace}/{name} is no longer in the file, but stays: a step applies some of its objects"
            ));
            continue;
        }
        let is_kept = !cx.options.prune_all
            && objects
                .iter()
                .any(|it| matches!(it.kind(), "Namespace" | "PersistentVolumeClaim" | "PersistentVolume" | CRD));
        if !is_kept && cx.mode == Mode::Up {
            helm(cx.clusters[cluster].kubeconfig.get(), &["uninstall", "--namespace", namespace, name], b"")
                .await?
                .checked("`helm uninstall`")?;
        }
        outcome = outcome.and(Outcome::did(
            if is_kept { Action::Kept } else { Action::Removed },
            format!("release {namespace}/{name}"),
        ));
    }
    Ok(outcome)
}
