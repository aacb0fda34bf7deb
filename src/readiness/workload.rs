//! Controllers of pods. [`super::judge`] has already dealt with terminating and stale objects.

use super::{Conditions, Verdict, describe};
use crate::json::Json;
use serde_json::Value;

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// Each counter, with its word for the reason, must equal `wanted`.
fn counters(object: &Value, wanted: i64, fields: &[(&str, &str)]) -> Verdict {
    let verdicts = fields.iter().map(|(field, word)| {
        let count = object["status"][field].count();
        Verdict::when(count == wanted, || {
            if count > wanted {
                format!("{} old pods are still there", count - wanted)
            } else {
                format!("{count} of {wanted} pods {word}")
            }
        })
    });
    let failure = Conditions::of(object).with("ReplicaFailure", "True");
    Verdict::worst(verdicts)
        .map_reason(|reason| failure.map_or(reason.clone(), |it| format!("{reason}; {}", describe(it))))
}

pub fn deployment(deployment: &Value) -> Verdict {
    let counted = counters(
        deployment,
        replicas(deployment),
        &[
            ("updatedReplicas", "updated"),
            ("readyReplicas", "ready"),
            ("availableReplicas", "available"),
            ("replicas", "created"),
        ],
    );
    match Conditions::of(deployment).get("Progressing").filter(|it| it["reason"] == "ProgressDeadlineExceeded") {
        Some(exceeded) => Verdict::Failed(describe(exceeded)),
        None if deployment["spec"]["paused"] == true => counted.map_reason(|it| format!("{it}; it is paused")),
        None => counted,
    }
}

pub fn daemon_set(set: &Value, nodes: i64) -> Verdict {
    // The controller counts only nodes eligible right now, and 0 of 0 must not pass.
    let wanted = set["status"]["desiredNumberScheduled"].count().max(nodes);
    counters(
        set,
        wanted,
        &[
            ("currentNumberScheduled", "scheduled"),
            ("updatedNumberScheduled", "updated"),
            ("numberReady", "ready"),
            ("numberAvailable", "available"),
        ],
    )
}

pub fn stateful_set(set: &Value) -> Verdict {
    let (wanted, status, strategy) = (replicas(set), &set["status"], &set["spec"]["updateStrategy"]);
    let ready = if set["spec"]["minReadySeconds"].count() > 0 {
        ("availableReplicas", "available")
    } else {
        ("readyReplicas", "ready")
    };
    let counted = counters(set, wanted, &[ready, ("replicas", "created")]);
    if strategy["type"] == "OnDelete" {
        return counted;
    }
    let (partition, updated) = (strategy["rollingUpdate"]["partition"].count(), status["updatedReplicas"].count());
    Verdict::worst([
        counted,
        Verdict::when(updated >= wanted - partition, || format!("{updated} of {} pods updated", wanted - partition)),
        Verdict::when(
            partition > 0 || status["currentRevision"] == status["updateRevision"],
            || "the update has not finished",
        ),
    ])
}

pub fn replica_set(set: &Value) -> Verdict {
    counters(
        set,
        replicas(set),
        &[
            ("replicas", "created"),
            ("fullyLabeledReplicas", "labelled"),
            ("readyReplicas", "ready"),
            ("availableReplicas", "available"),
        ],
    )
}

pub fn job(job: &Value) -> Verdict {
    let conditions = Conditions::of(job);
    match conditions.with("Failed", "True").or(conditions.with("FailureTarget", "True")) {
        Some(failure) => Verdict::Failed(describe(failure)),
        None => Verdict::when(conditions.with("Complete", "True").is_some(), || match job["spec"]["suspend"] == true {
            true => "it is suspended".into(),
            false => format!(
                "{} pods active, {} succeeded, {} failed",
                job["status"]["active"].count(),
                job["status"]["succeeded"].count(),
                job["status"]["failed"].count()
            ),
        }),
    }
}

pub fn disruption_budget(budget: &Value) -> Verdict {
    let (healthy, desired) = (budget["status"]["currentHealthy"].count(), budget["status"]["desiredHealthy"].count());
    match Conditions::of(budget).get("DisruptionAllowed").filter(|it| it["reason"] == "SyncFailed") {
        Some(error) => Verdict::Waiting(describe(error)),
        None => Verdict::when(healthy >= desired, || format!("{healthy} of {desired} pods healthy")),
    }
}

pub fn autoscaler(autoscaler: &Value) -> Verdict {
    let conditions = Conditions::of(autoscaler);
    let at_zero = conditions.get("ScalingActive").is_some_and(|it| it["reason"] == "ScalingDisabled");
    Verdict::worst([
        conditions.require("AbleToScale"),
        if at_zero { Verdict::Ready } else { conditions.require("ScalingActive") },
    ])
}
