//! Follows the pods bound to this node, running one task for each.

use super::{api::name, kubelet::Node, pod::Pod};
use crate::{items, text};
use anyhow::Result;
use serde_json::{Value, json};
use std::{collections::HashMap, convert::Infallible, sync::Arc};
use tokio::task::JoinSet;

pub async fn run(node: &Arc<Node>) -> Result<Infallible> {
    let mut mirror = node.api.follow([&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{}&", node.name)]);
    let mut running: HashMap<String, JoinSet<()>> = HashMap::new();
    // Host numbers differ from boot to boot, as a real pod's address does.
    let mut number = std::fs::read_to_string("/var/lib/pod-number").ok().and_then(|it| it.parse().ok()).unwrap_or(0_u8);
    loop {
        let [pods] = mirror.next().await;
        let (leaving, staying): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| pod["metadata"].get("deletionTimestamp").is_some());
        running.retain(|uid, _| staying.iter().any(|pod| pod["metadata"]["uid"] == **uid));
        // The node controller clears `Ready` on a node that it takes for not ready, and a kubelet puts it back.
        for pod in staying.iter().filter(|pod| holds(pod, "ContainersReady") && !holds(pod, "Ready")) {
            let metadata = json!({"resourceVersion": pod["metadata"]["resourceVersion"]});
            let patch = json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
            if let Err(error) = node.api.call("PATCH", &format!("{}/status", path(pod)), &patch).await {
                mirror.retry(error).await;
            }
        }
        for object in staying.into_iter().filter(|pod| !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed"))
        {
            running.entry(text(&object["metadata"]["uid"]).into()).or_insert_with(|| {
                number = number % 250 + 1;
                std::fs::write("/var/lib/pod-number", number.to_string()).ok();
                JoinSet::from_iter([Pod::new(node.clone(), object, number + 1).run()])
            });
        }
        for pod in leaving {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
            if let Err(error) = node.api.call("DELETE", &path(&pod), &options).await {
                mirror.retry(error).await;
            }
        }
    }
}

fn path(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", text(&pod["metadata"]["namespace"]), name(pod))
}

fn holds(pod: &Value, condition: &str) -> bool {
    items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == condition && it["status"] == "True")
}
