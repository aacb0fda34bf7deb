//! `wait`: objects, and HTTP, TCP and DNS probes.

use super::{cluster, gates, namespace};
use crate::{
    cluster::{
        Api,
        targets::{Select, Target, Test},
        vigil::Finding,
    },
    error::{Context, Result},
    lab::{
        Lab,
        step::{Step, Wait},
    },
    readiness::Verdict,
    steps::{Cx, Mode, Outcome, cluster_gates::resolver, probe::Prober},
};
use futures::future::try_join_all;
use itertools::Itertools;
use std::time::Duration;

/// What a wait for objects comes to. Without a namespace it looks in all.
pub async fn target(api: &Api, lab: &Lab, wait: &Wait, namespace: Option<&str>) -> Result<Target> {
    let object = wait.object.as_deref().unwrap_or_default();
    let (word, name) = object.split_once('/').map_or((object, None), |(word, name)| (word, Some(name)));
    let resource = api.resource_called(word).await?;
    let test = match wait.until.clone() {
        Some(ready) => Test::Criteria { ready, failed: None },
        None => gates::test(api, lab, &resource).await?,
    };
    let select = match name {
        Some(name) => Select::Name(name.into()),
        None => Select::Labels {
            selector: wait.selector.clone().unwrap_or_default(),
            count: wait.count.map_or(1, |it| it.0 as usize),
        },
    };
    Ok(Target {
        namespace: namespace.filter(|_| resource.namespaced).map(String::from),
        resource,
        select,
        test,
        may_be_gone: false,
    })
}

pub async fn run(cx: &Cx, step: &Step, waits: &[Wait]) -> Result<Outcome> {
    if cx.mode == Mode::Diff {
        return Ok(Outcome::default());
    }
    let waits: Vec<Wait> = serde_json::from_value(filled(cx, waits)?).context("a variable does not fit its place")?;
    let (objects, probes): (Vec<_>, Vec<_>) = waits.iter().partition(|it| it.object.is_some());
    let (rehearsing, mut targets) = (cx.mode == Mode::Rehearse, Vec::new());
    // What a command would have brought about is not there in a rehearsal.
    let follows_a_command = rehearsing && !step.needs.is_empty() && cx.plan.lab.steps.iter().any(|it| it.run.is_some());
    for wait in objects.iter().filter(|_| !follows_a_command) {
        let target = target(cx.api(cluster(cx, step)), &cx.plan.lab, wait, Some(namespace(step))).await?;
        let is_structural = matches!(target.resource.kind.kind.as_str(), crate::object::CRD | "Namespace");
        targets.extend((!rehearsing || is_structural).then_some(target));
    }
    let objects_ready = async { if targets.is_empty() { Ok(()) } else { cx.gate(cluster(cx, step), &targets).await } };
    tokio::try_join!(
        objects_ready,
        try_join_all(probes.iter().filter(|_| !rehearsing).map(|it| probe(cx, step, it)).collect_vec())
    )?;
    Ok(if rehearsing && targets.len() < waits.len() { Outcome::not_run("it needs nodes") } else { Outcome::default() })
}

/// Every field that can hold a placeholder is text, whatever the variable's type.
fn filled(cx: &Cx, waits: &[Wait]) -> Result<serde_json::Value> {
    let mut all = serde_json::json!(waits);
    for field in
        all.as_array_mut().into_iter().flatten().filter_map(|it| it.as_object_mut()).flat_map(|it| it.values_mut())
    {
        if let Some(text) = field.as_str() {
            *field = cx.plan.variables.fill_text(text)?.into();
        }
    }
    Ok(all)
}

async fn probe(cx: &Cx, step: &Step, wait: &Wait) -> Result<()> {
    let own_cluster =
        cx.plan.lab.cluster_of(step).filter(|it| wait.dns.is_some() && cx.plan.cluster(*it).context.is_none());
    let first_node = own_cluster.and_then(|it| cx.plan.cluster(it).named_nodes().next()).map(|(name, _)| name);
    let from = step.inside.as_ref().or(first_node.as_ref()).and_then(|it| cx.plan.member(it));
    let prober = Prober::new(
        from.map(|it| cx.engine().map(|engine| (engine, &*it.container))).transpose()?,
        cx.vigil.is_patient(),
    );
    let server = match own_cluster {
        Some(cluster) => resolver(cx, cluster).await?.context("the cluster has no DNS")?.0,
        None => [127, 0, 0, 11].into(),
    };
    let check = || async {
        let finding = match (&wait.http, &wait.tcp, &wait.dns) {
            (Some(url), ..) => {
                let url = url::Url::parse(url).context("`http` is not a URL")?;
                let verdict = match prober.http(&url).await? {
                    Ok((status, _))
                        if wait.status.map_or(!(200..300).contains(&status), |it| it.0 != i64::from(status)) =>
                    {
                        Verdict::Waiting(format!("it answers {status}"))
                    }
                    Ok((_, body)) => Verdict::when(
                        wait.contains.as_ref().is_none_or(|it| body.contains(it)),
                        || "its answer lacks the text",
                    ),
                    Err(reason) => Verdict::Waiting(reason),
                };
                Finding::about(crate::download::shown(url.as_str()), verdict)
            }
            (_, Some(address), _) => {
                let (host, port) = address
                    .rsplit_once(':')
                    .and_then(|(host, port)| Some((host, port.parse().ok()?)))
                    .context("`tcp` is not a host and a port")?;
                Finding::about(address, prober.tcp(host.trim_matches(['[', ']']), port).await?)
            }
            (.., name) => Finding::about(
                name.as_deref().unwrap_or_default(),
                prober.dns(server, name.as_deref().unwrap_or_default()).await?,
            ),
        };
        Ok(vec![finding])
    };
    cx.vigil.poll(Duration::from_millis(250), check).await
}
