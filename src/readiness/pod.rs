//! Pods, and the states that waiting will not cure.

use super::{Conditions, Verdict, describe};
use crate::json::Json;
use serde_json::Value;
use std::time::Duration;

/// Long enough for a concurrent step to bring a missing Secret, or for a node to lose its start-up taints.
const GRACE: Duration = Duration::from_secs(30);
/// A controller may be about to report the restart, or to replace the pod.
const RESTARTS: i64 = 4;

pub fn pod(pod: &Value) -> Verdict {
    let status = &pod["status"];
    match status["phase"].text() {
        "Succeeded" => Verdict::Ready,
        "Failed" => {
            let exits = containers(pod).filter_map(|it| {
                Some(format!(
                    "`{}` exited with {}",
                    it["name"].text(),
                    it["state"]["terminated"]["exitCode"].as_i64().filter(|it| *it != 0)?
                ))
            });
            let reason = itertools::join(
                ["it failed".into()].into_iter().chain(status["message"].as_str().map(String::from)).chain(exits),
                ": ",
            );
            if is_owned(pod) { Verdict::Waiting(reason) } else { Verdict::Failed(reason) }
        }
        "Running" if Conditions::of(pod).with("Ready", "True").is_some() => Verdict::Ready,
        phase => trouble(pod).unwrap_or_else(|| {
            match containers(pod).find_map(|it| it["state"]["waiting"]["reason"].as_str()) {
                Some(reason) => Verdict::waiting(reason),
                None => Verdict::waiting(format!(
                    "it is {}, but not ready",
                    if phase.is_empty() { "Pending" } else { phase }
                )),
            }
        }),
    }
}

pub fn is_owned(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"].items().iter().any(|it| it["controller"] == true && it["kind"] != "Node")
}

pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod["status"]["initContainerStatuses"].items().iter().chain(pod["status"]["containerStatuses"].items())
}

/// Why the pod may never run, if there is a sign of that.
pub fn trouble(pod: &Value) -> Option<Verdict> {
    let unschedulable =
        Conditions::of(pod).with("PodScheduled", "False").filter(|it| it["reason"] == "Unschedulable").map(|it| {
            // Nodes that are still starting, and volumes that are still being made, clear by themselves.
            match ["not-ready", "untolerated taint", "PersistentVolumeClaim", "no nodes available"]
                .iter()
                .any(|text| it["message"].text().contains(text))
            {
                true => Verdict::Stuck(describe(it), GRACE * 6),
                false => Verdict::Stuck(describe(it), GRACE),
            }
        });
    Some(Verdict::worst(containers(pod).filter_map(container).chain(unschedulable))).filter(|it| *it != Verdict::Ready)
}

fn container(status: &Value) -> Option<Verdict> {
    let (waiting, last) = (&status["state"]["waiting"], &status["lastState"]["terminated"]);
    let (kind, message) = (waiting["reason"].as_str()?, waiting["message"].text());
    let reason = format!("container `{}`: {kind}: {message}", status["name"].text());
    let refused = ["not found", "notfound", "unauthorized", "denied", "403 forbidden", "manifest unknown"]
        .iter()
        .any(|it| message.to_lowercase().contains(it));
    Some(match kind {
        "InvalidImageName" | "ErrImageNeverPull" => Verdict::Failed(reason),
        "ErrImagePull" | "ImagePullBackOff" if refused => Verdict::Failed(reason),
        "ErrImagePull" | "ImagePullBackOff" => Verdict::Stuck(reason, GRACE * 6),
        "CrashLoopBackOff" if status["restartCount"].count() >= RESTARTS => {
            let exit = last["exitCode"]
                .as_i64()
                .map_or(String::new(), |code| format!(", last exit {code} ({})", last["reason"].text()));
            Verdict::Failed(format!("{reason} ({} restarts{exit})", status["restartCount"]))
        }
        "CrashLoopBackOff" => Verdict::Waiting(reason),
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" | "ImageInspectError" => {
            Verdict::Stuck(reason, GRACE)
        }
        _ => return None,
    })
}

/// Whether the pod belongs to the workload's current revision. A broken pod that is being replaced says nothing.
pub fn is_current(pod: &Value, kind: &str, workload: &Value) -> bool {
    let (labels, metadata) = (&pod["metadata"]["labels"], &workload["metadata"]);
    let Some(owner) = pod["metadata"]["ownerReferences"].items().iter().find(|it| it["controller"] == true) else {
        return false;
    };
    let (owned, observed) =
        (owner["uid"] == metadata["uid"], workload["status"]["observedGeneration"] == metadata["generation"]);
    let current = match kind {
        // The condition names the newest ReplicaSet, which saves watching them all.
        "Deployment" => {
            observed
                && Conditions::of(workload)
                    .get("Progressing")
                    .is_some_and(|it| it["message"].text().contains(&format!("\"{}\"", owner["name"].text())))
        }
        "DaemonSet" => {
            owned
                && labels["pod-template-generation"]
                    == metadata["annotations"]["deprecated.daemonset.template.generation"]
        }
        "StatefulSet" => {
            owned && observed && labels["controller-revision-hash"] == workload["status"]["updateRevision"]
        }
        _ => owned,
    };
    current && pod["metadata"]["namespace"] == metadata["namespace"] && pod["metadata"]["deletionTimestamp"].is_null()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_trouble_has_its_own_grace() {
        let waiting = |reason| json!({"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
        let unschedulable = |message| json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}]});
        for (status, seconds) in [
            (waiting("CreateContainerConfigError"), 30),
            (waiting("ErrImagePull"), 180),
            (unschedulable("Insufficient cpu"), 30),
            (unschedulable("had untolerated taint"), 180),
        ] {
            let verdict = trouble(&json!({"status": status}));
            assert!(matches!(verdict, Some(Verdict::Stuck(_, grace)) if grace.as_secs() == seconds), "{verdict:?}");
        }
        assert!(matches!(trouble(&json!({"status": waiting("CrashLoopBackOff")})), Some(Verdict::Waiting(_))));
    }

    #[test]
    fn a_failed_pod_is_final_unless_a_controller_replaces_it() {
        for (kind, controller, is_final) in [("Job", true, false), ("Job", false, true), ("Node", true, true)] {
            let owners = json!([{"kind": kind, "controller": controller}]);
            let verdict = pod(&json!({"metadata": {"ownerReferences": owners}, "status": {"phase": "Failed"}}));
            assert_eq!(matches!(verdict, Verdict::Failed(_)), is_final, "{owners}");
        }
    }

    #[test]
    fn a_pod_is_current_only_while_all_that_ties_it_to_the_revision_holds() {
        let both = json!({
            "pod": {"metadata": {
                "namespace": "n", "deletionTimestamp": null,
                "labels": {"pod-template-generation": "2", "controller-revision-hash": "new"},
                "ownerReferences": [{"controller": true, "uid": "u", "name": "new"}],
            }},
            "workload": {
                "metadata": {"namespace": "n", "uid": "u", "generation": 2, "annotations": {"deprecated.daemonset.template.generation": "2"}},
                "status": {"observedGeneration": 2, "updateRevision": "new", "conditions": [{"type": "Progressing", "message": "\"new\""}]},
            },
        });
        let (owner, observed) = ("/workload/metadata/uid", "/workload/status/observedGeneration");
        let always = [
            "/pod/metadata/namespace",
            "/pod/metadata/deletionTimestamp",
            "/pod/metadata/ownerReferences/0/controller",
        ];
        for (kind, ties) in [
            ("Deployment", &[observed, "/pod/metadata/ownerReferences/0/name"][..]),
            ("DaemonSet", &[owner, "/pod/metadata/labels/pod-template-generation"]),
            ("StatefulSet", &[owner, observed, "/workload/status/updateRevision"]),
            ("Job", &[owner]),
        ] {
            assert!(is_current(&both["pod"], kind, &both["workload"]), "{kind}");
            for tie in ties.iter().chain(&always) {
                let mut changed = both.clone();
                *changed.pointer_mut(tie).unwrap() = "other".into();
                assert!(!is_current(&changed["pod"], kind, &changed["workload"]), "{kind}: {tie}");
            }
        }
    }
}
