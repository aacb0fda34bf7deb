//! The evidence for a gate that did not open: each unready object's status, events and last log lines.

use super::{
    Api, Resource,
    vigil::{Finding, Vigil},
};
use crate::{
    error::{Error, ErrorKind},
    json::Json,
    object::ObjectId,
    process::last_lines,
    readiness::{Verdict, pod},
};
use futures::future::join_all;
use itertools::Itertools;
use serde_json::Value;
use std::time::Duration;

const EXPLAINED: usize = 10;
const LISTED: usize = 50;

/// Adds the evidence for whatever the vigil still waited for.
pub async fn attach(error: Error, vigil: &Vigil) -> Error {
    let evidence = explain(&vigil.findings()).await.into_iter().filter(|it| !error.chain().contains(it));
    let kind = if error.is_transient() { ErrorKind::Failed } else { error.kind() };
    evidence.fold(error.clone(), Error::detail).of_kind(kind)
}

async fn explain(findings: &[Finding]) -> Vec<String> {
    let one = async |(index, finding): (usize, &Finding)| {
        let mut lines = vec![finding.line()];
        if let Some((api, resource, id)) = finding.object.as_ref().filter(|_| index < EXPLAINED) {
            // The cluster may be the very thing that is broken.
            lines.extend(
                tokio::time::timeout(Duration::from_secs(3), evidence(api, resource, id)).await.unwrap_or_default(),
            );
        }
        lines.join("\n  ")
    };
    let mut paragraphs = join_all(findings.iter().take(LISTED).enumerate().map(one).collect_vec()).await;
    paragraphs.extend(findings.len().checked_sub(LISTED + 1).map(|more| format!("and {} more", more + 1)));
    paragraphs
}

async fn evidence(api: &Api, resource: &Resource, id: &ObjectId) -> Vec<String> {
    let (namespace, pods) = (id.namespace.as_deref(), Resource::built_in("v1", "Pod", true));
    let object = api.get(&resource.path(namespace, &id.name)).await.ok().flatten().unwrap_or_default();
    let mut lines = events(api, &id.kind.kind, namespace, &id.name).await;
    if id.kind.kind == "Pod" {
        lines.extend(logs(api, &object).await);
    }
    let Some(labels) =
        object["spec"]["selector"]["matchLabels"].as_object().filter(|_| object["spec"]["template"].is_object())
    else {
        return lines;
    };
    let selector = labels.iter().map(|(key, value)| format!("{key}={}", value.text())).join(",");
    let listed = api.list(&pods.collection(namespace), &[("labelSelector", &selector)]).await.unwrap_or_default();
    for it in listed.iter().filter(|it| pod::pod(it) != Verdict::Ready).take(2).collect_vec() {
        let name = it["metadata"]["name"].text();
        lines.push(format!(
            "pod `{name}` on `{}`: {}",
            it["spec"]["nodeName"].as_str().unwrap_or("no node"),
            pod::pod(it).reason().unwrap_or_default()
        ));
        lines.extend(
            events(api, "Pod", namespace, name)
                .await
                .into_iter()
                .chain(logs(api, it).await)
                .map(|line| format!("  {line}")),
        );
    }
    lines
}

async fn events(api: &Api, kind: &str, namespace: Option<&str>, name: &str) -> Vec<String> {
    let selector = format!("involvedObject.kind={kind},involvedObject.name={name},type=Warning");
    let listed = api
        .list(&Resource::built_in("v1", "Event", true).collection(namespace), &[("fieldSelector", &selector)])
        .await
        .unwrap_or_default();
    let newest =
        listed.iter().sorted_by_key(|it| it["lastTimestamp"].text()).rev().unique_by(|it| it["reason"].text()).take(3);
    newest.map(|it| format!("event: {}: {}", it["reason"].text(), it["message"].text().trim())).collect()
}

async fn logs(api: &Api, object: &Value) -> Vec<String> {
    let Some(container) = pod::containers(object).find(|it| it["ready"] != true) else { return Vec::new() };
    let path = Resource::built_in("v1", "Pod", true)
        .path(object["metadata"]["namespace"].as_str(), object["metadata"]["name"].text());
    let previous = container["state"]["waiting"].is_object() && container["restartCount"].count() > 0;
    let path = format!("{path}/log?tailLines=8&previous={previous}&container={}", container["name"].text());
    let reply = api.call(http::Method::GET, &path, &Value::Null).await.ok().filter(|it| it.status.is_success());
    last_lines(&String::from_utf8_lossy(&reply.map(|it| it.body).unwrap_or_default()), 8)
        .lines()
        .map(|line| format!("log: {line}"))
        .collect()
}
