//! The gates for objects that a user's step has put into a cluster.

use crate::{
    cluster::{
        Api, Resource,
        apply::Applied,
        targets::{Target, Test},
    },
    error::Result,
    json::Json,
    lab::Lab,
    object::CRD,
    readiness::{self, Verdict},
    steps::{Cx, Mode, Outcome},
};
use itertools::Itertools;
use serde_json::Value;
use std::{collections::HashMap, sync::Arc};

/// The lab file's rule for a kind, or else kindlab's.
pub async fn test(api: &Api, lab: &Lab, resource: &Resource) -> Result<Test> {
    let qualified = format!("{}.{}", resource.kind.kind, resource.kind.group);
    match lab.readiness.iter().find(|it| it.kind == qualified || it.kind == resource.kind.kind) {
        Some(rule) => Ok(Test::Criteria { ready: rule.ready.clone(), failed: rule.failed.clone() }),
        None => api.default_test(resource).await,
    }
}

/// Whether the API server alone can make such an object pass.
fn needs_no_node(target: &Target) -> bool {
    matches!(target.test, Test::Exists)
        || matches!(target.resource.kind.kind.as_str(), CRD | "Namespace" | "FlowSchema")
}

pub async fn applied(cx: &Cx, cluster: usize, applied: &[Applied]) -> Result<Outcome> {
    if cx.mode == Mode::Diff {
        return Ok(Outcome::default());
    }
    let (api, mut tests) = (cx.api(cluster), HashMap::new());
    for resource in applied.iter().map(|it| &it.resource).unique().collect_vec() {
        let test = match test(api, &cx.plan.lab, resource).await? {
            Test::Rule if resource.kind.kind == "PersistentVolumeClaim" => claims(api).await?,
            test => test,
        };
        tests.insert(resource, test);
    }
    // What has just been applied exists.
    let targets = applied
        .iter()
        .map(|it| it.target(tests[&it.resource].clone()))
        .filter(|it| cx.mode.only_judges() || !matches!(it.test, Test::Exists));
    let (targets, skipped): (Vec<_>, Vec<_>) = targets.partition(|it| cx.mode != Mode::Rehearse || needs_no_node(it));
    cx.gate(cluster, &targets).await?;
    let unjudged = applied
        .iter()
        .filter(|it| matches!(tests[&it.resource], Test::Custom(_)) && it.id.kind.group.contains('.'))
        .map(|it| &it.id.kind.kind)
        .unique()
        .join(", ");
    Ok(Outcome {
        not_run: (!skipped.is_empty())
            .then(|| format!("applied, but the gates of {} objects need nodes", skipped.len())),
        ..Outcome::saw(if unjudged.is_empty() { unjudged } else { format!("known only to exist: {unjudged}") })
    })
}

/// A claim of a class that waits for its first consumer is bound only by a pod, whose own gate then covers it.
async fn claims(api: &Api) -> Result<Test> {
    let classes = api.list("/apis/storage.k8s.io/v1/storageclasses", &[]).await?;
    let lazy = classes
        .iter()
        .filter(|it| it["volumeBindingMode"] == "WaitForFirstConsumer")
        .map(|it| it["metadata"]["name"].plain())
        .collect_vec();
    Ok(Test::Custom(Arc::new(move |claim: &Value| {
        let is_unused = claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].is_null()
            && claim["metadata"]["deletionTimestamp"].is_null();
        match claim["status"]["phase"] == "Pending"
            && is_unused
            && lazy.contains(&claim["spec"]["storageClassName"].plain())
        {
            true => Verdict::Ready,
            false => readiness::judge(&crate::object::GroupKind::new("v1", "PersistentVolumeClaim"), claim),
        }
    })))
}
