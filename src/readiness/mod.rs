//! An object in; ready, waiting or failed out, with the reason. No I/O.

mod api;
mod criterion;
mod gateway;
mod network;
pub mod pod;
mod workload;

pub use criterion::Criterion;

use crate::{json::Json, object::GroupKind};
use serde_json::Value;
use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Ready,
    Waiting(String),
    /// Healthy start-ups pass through this state, but do not stay in it for this long.
    Stuck(String, Duration),
    Failed(String),
}

impl Verdict {
    pub fn waiting(reason: impl Into<String>) -> Self {
        Self::Waiting(reason.into())
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Ready => None,
            Self::Waiting(reason) | Self::Stuck(reason, _) | Self::Failed(reason) => Some(reason),
        }
    }

    /// Ready if `holds`, else waiting.
    pub fn when<S: Into<String>>(holds: bool, reason: impl FnOnce() -> S) -> Self {
        if holds { Self::Ready } else { Self::waiting(reason()) }
    }

    /// The most serious of the verdicts, and of equals the first.
    pub fn worst(verdicts: impl IntoIterator<Item = Self>) -> Self {
        let rank = |it: &Self| match it {
            Self::Failed(_) => 0,
            Self::Stuck(..) => 1,
            Self::Waiting(_) => 2,
            Self::Ready => 3,
        };
        verdicts.into_iter().min_by_key(rank).unwrap_or(Self::Ready)
    }

    pub fn map_reason(self, edit: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Ready => Self::Ready,
            Self::Waiting(reason) => Self::Waiting(edit(reason)),
            Self::Stuck(reason, grace) => Self::Stuck(edit(reason), grace),
            Self::Failed(reason) => Self::Failed(edit(reason)),
        }
    }
}

type Rule = fn(&Value) -> Verdict;

/// The rule of a kind that has one of its own.
fn rule(kind: &GroupKind) -> Option<Rule> {
    Some(match (kind.group.as_str(), kind.kind.as_str()) {
        ("", "Pod") => pod::pod,
        ("", "Node") => api::node,
        ("", "Namespace") => api::namespace,
        ("", "PersistentVolumeClaim") => api::claim,
        ("", "Service") => network::service,
        ("apps", "Deployment") => workload::deployment,
        ("apps", "DaemonSet") => |it| workload::daemon_set(it, 1),
        ("apps", "StatefulSet") => workload::stateful_set,
        ("apps", "ReplicaSet") => workload::replica_set,
        ("batch", "Job") => workload::job,
        ("policy", "PodDisruptionBudget") => workload::disruption_budget,
        ("autoscaling", "HorizontalPodAutoscaler") => workload::autoscaler,
        ("discovery.k8s.io", "EndpointSlice") => network::endpoint_slice,
        ("networking.k8s.io", "Ingress") => network::ingress,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => api::definition,
        ("apiregistration.k8s.io", "APIService") => |it| Conditions::of(it).require("Available"),
        ("certificates.k8s.io", "CertificateSigningRequest") => api::signing_request,
        ("flowcontrol.apiserver.k8s.io", "FlowSchema") => |it| Conditions::of(it).require_status("Dangling", "False"),
        ("internal.apiserver.k8s.io", "StorageVersion") => api::storage_version,
        ("gateway.networking.k8s.io", "GatewayClass") => gateway::class,
        ("gateway.networking.k8s.io", "Gateway") => gateway::gateway,
        ("gateway.networking.k8s.io", route) if route.ends_with("Route") => gateway::route,
        _ => return None,
    })
}

pub fn has_rule(kind: &GroupKind) -> bool {
    rule(kind).is_some()
}

/// Whether it is a Job that is deleted once it has finished.
pub fn expires(kind: &GroupKind, object: &Value) -> bool {
    kind.group == "batch" && kind.kind == "Job" && object["spec"]["ttlSecondsAfterFinished"].is_number()
}

pub fn judge(kind: &GroupKind, object: &Value) -> Verdict {
    if expires(kind, object) {
        return workload::job(object);
    }
    if kind.kind == "Namespace" && kind.group.is_empty() {
        return api::namespace(object);
    }
    unsettled(kind, object).unwrap_or_else(|| rule(kind).unwrap_or(standard)(object))
}

/// Judges a DaemonSet that must cover `nodes` nodes.
pub fn judge_covering(kind: &GroupKind, object: &Value, nodes: usize) -> Verdict {
    unsettled(kind, object).unwrap_or_else(|| workload::daemon_set(object, nodes as i64))
}

/// A terminating object is never ready, and a stale status says nothing: not even that it failed.
pub fn unsettled(kind: &GroupKind, object: &Value) -> Option<Verdict> {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Some(Verdict::waiting("it is being deleted"));
    }
    let always_reports = matches!(
        (kind.group.as_str(), kind.kind.as_str()),
        ("apps", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet") | ("policy", "PodDisruptionBudget")
    );
    let observed = object["status"]["observedGeneration"].as_i64().or(always_reports.then_some(0))?;
    (observed < object["metadata"]["generation"].count())
        .then(|| Verdict::waiting("its controller has not seen the latest change"))
}

/// A custom resource whose definition says that it has conditions.
fn standard(object: &Value) -> Verdict {
    let conditions = Conditions::of(object);
    if let Some(stalled) = conditions.with("Stalled", "True") {
        return Verdict::Failed(describe(stalled));
    }
    if let Some(reconciling) = conditions.with("Reconciling", "True") {
        return Verdict::Waiting(describe(reconciling));
    }
    let reported = |name: &&str| conditions.all.iter().any(|it| it["type"] == **name);
    match ["Ready", "Available", "Succeeded"].into_iter().find(reported) {
        Some(name) => conditions.require(name),
        None if conditions.all.is_empty() => {
            Verdict::waiting("its controller has not reported on it: if none will, add a rule under `readiness`")
        }
        None => Verdict::waiting("it has no `Ready` condition: if it never gets one, add a rule under `readiness`"),
    }
}

/// A list of conditions, of which those about an older generation do not count.
#[derive(Clone, Copy)]
struct Conditions<'a> {
    all: &'a [Value],
    generation: i64,
}

impl<'a> Conditions<'a> {
    fn of(object: &'a Value) -> Self {
        Self::within(object, &object["status"])
    }

    fn within(object: &Value, holder: &'a Value) -> Self {
        Self { all: holder["conditions"].items(), generation: object["metadata"]["generation"].count() }
    }

    fn get(self, name: &str) -> Option<&'a Value> {
        let current = |it: &&Value| it["observedGeneration"].as_i64().is_none_or(|seen| seen >= self.generation);
        self.all.iter().find(|it| it["type"].text().eq_ignore_ascii_case(name)).filter(current)
    }

    fn with(self, name: &str, status: &str) -> Option<&'a Value> {
        self.get(name).filter(|it| it["status"].plain().eq_ignore_ascii_case(status))
    }

    fn require_status(self, name: &str, status: &str) -> Verdict {
        Verdict::when(self.with(name, status).is_some(), || {
            self.get(name).map_or_else(|| format!("`{name}` is not reported yet"), describe)
        })
    }

    fn require(self, name: &str) -> Verdict {
        self.require_status(name, "True")
    }
}

fn describe(condition: &Value) -> String {
    let state = format!("{}={}", condition["type"].text(), condition["status"].as_str().unwrap_or("True"));
    itertools::join(
        [&state, condition["reason"].text(), condition["message"].text()].into_iter().filter(|it| !it.is_empty()),
        ": ",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_a_batch_job_that_expires_is_judged_while_it_is_deleted() {
        let status = json!({"conditions": [{"type": "Complete", "status": "True"}]});
        let job = |ttl| json!({"metadata": {"deletionTimestamp": "now"}, "spec": {"ttlSecondsAfterFinished": ttl}, "status": status});
        let [batch, custom] = ["batch/v1", "example.org/v1"].map(|it| GroupKind::new(it, "Job"));
        assert_eq!(judge(&batch, &job(Some(0))).reason(), None);
        assert_eq!(judge(&batch, &job(None)).reason(), Some("it is being deleted"));
        assert_eq!(judge(&custom, &job(Some(0))).reason(), Some("it is being deleted"));
    }

    #[test]
    fn a_gateway_kind_that_is_no_route_needs_no_parent() {
        assert!(!has_rule(&GroupKind::new("gateway.networking.k8s.io/v1", "ReferenceGrant")));
    }

    #[test]
    fn a_reason_says_nothing_that_is_not_so() {
        let deployment = json!({"status": {"updatedReplicas": 1}});
        assert_eq!(workload::deployment(&deployment).reason(), Some("0 of 1 pods ready"));
        let node = json!({"status": {"conditions": [{"type": "DiskPressure", "status": "False"}]}});
        assert_eq!(api::node(&node).reason(), Some("`Ready` is not reported yet"));
        assert_eq!(network::service(&json!({})).reason(), Some("it has no cluster IP"));
    }
}
