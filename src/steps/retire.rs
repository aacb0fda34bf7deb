//! Removes the containers that the file no longer has, draining workers first.

use super::{Cx, Milestone, Outcome, Scope, Step, titled};
use crate::{
    cluster::{apply::Action, vigil::Finding},
    error::{Error, Result},
    json::Json,
    node::container::CLUSTER_LABEL,
    plan::Plan,
    readiness::Verdict,
};
use futures::future::try_join_all;
use http::{Method, StatusCode};
use itertools::Itertools;
use serde_json::{Value, json};
use std::time::Duration;

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (cluster, _) in plan.lab.own_clusters() {
        let step =
            Step::new(Scope::Machine, titled(plan, cluster, "remove old workers"), move |cx| retire(cx, cluster));
        steps.push(step.needs([Milestone::ApiAnswers(cluster)]).reaches(Milestone::Retired(cluster)));
    }
}

async fn retire(cx: Cx, cluster: usize) -> Result<Outcome> {
    let own = cx.found.values().filter(|it| it.label(CLUSTER_LABEL) == &**cx.plan.cluster(cluster).kind_name());
    let surplus = own.filter(|it| !cx.plan.members.iter().any(|member| *member.container == it.name)).collect_vec();
    if surplus.is_empty() {
        return Ok(Outcome::default());
    }
    let api = cx.api(cluster);
    for volume in api.list("/api/v1/persistentvolumes", &[]).await?.iter().filter(|_| !cx.options.prune_all) {
        if let Some(node) =
            surplus.iter().find(|it| volume["spec"]["nodeAffinity"].to_string().contains(&format!("\"{}\"", it.name)))
        {
            let error = Error::failed(format!(
                "worker `{}` holds PersistentVolume/{}",
                node.name,
                volume["metadata"]["name"].text()
            ));
            return Err(
                error.hint("delete the volume's claim, keep the worker, or pass `--prune-all` to lose the data")
            );
        }
    }
    // All are cordoned before any is drained, so that no pod moves twice.
    for node in &surplus {
        api.call(Method::PATCH, &format!("/api/v1/nodes/{}", node.name), &json!({"spec": {"unschedulable": true}}))
            .await?
            .unless(StatusCode::NOT_FOUND)?;
    }
    Ok(try_join_all(surplus.iter().map(|it| remove(&cx, cluster, &it.name, it.is_running())).collect_vec())
        .await?
        .into_iter()
        .collect())
}

async fn remove(cx: &Cx, cluster: usize, node: &str, is_running: bool) -> Result<Outcome> {
    let (api, selector) = (cx.api(cluster), format!("spec.nodeName={node}"));
    let drain = || async {
        let stays = |pod: &&Value| {
            pod["metadata"]["ownerReferences"]
                .items()
                .iter()
                .any(|it| it["kind"] == "DaemonSet" || it["kind"] == "Node")
        };
        let mut findings = Vec::new();
        for pod in api
            .list("/api/v1/pods", &[("fieldSelector", &selector)])
            .await?
            .iter()
            .filter(|it| !stays(it))
            .collect_vec()
        {
            let (namespace, name) = (pod["metadata"]["namespace"].text(), pod["metadata"]["name"].text());
            // An eviction, unlike a deletion, respects disruption budgets.
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}});
            let refusal = api
                .call(Method::POST, &format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction"), &eviction)
                .await?
                .json()
                .err();
            findings.push(Finding::about(
                format!("Pod/{namespace}/{name}"),
                Verdict::Waiting(refusal.map_or("it is being evicted".into(), |it| it.to_string())),
            ));
        }
        Ok(findings)
    };
    if is_running {
        cx.vigil.poll(Duration::from_millis(500), drain).await?;
    }
    // The container goes last: as long as it is there, the next run knows that there is work left.
    cx.engine()?.stop(node, Duration::ZERO).await?;
    api.delete(&format!("/api/v1/nodes/{node}")).await?;
    let now = json!({"gracePeriodSeconds": 0});
    for pod in api.list("/api/v1/pods", &[("fieldSelector", &selector)]).await? {
        api.call(
            Method::DELETE,
            &format!(
                "/api/v1/namespaces/{}/pods/{}",
                pod["metadata"]["namespace"].text(),
                pod["metadata"]["name"].text()
            ),
            &now,
        )
        .await?;
    }
    cx.engine()?.remove(node).await?;
    Ok(Outcome::did(Action::Removed, format!("container {node}")))
}
