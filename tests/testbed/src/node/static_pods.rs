//! Static pods: their commands as plain processes, and their mirrors in the API.

use super::{TICK, api::name, kubelet::Node, process, until};
use crate::{items, text};
use anyhow::Result;
use serde_json::{Value, json};
use std::{collections::HashSet, convert::Infallible, time::Duration};
use tokio::task::JoinSet;

/// The manifests that are complete and not in `seen`.
fn new_manifests(directory: &str, seen: &mut HashSet<std::path::PathBuf>) -> Vec<Value> {
    let paths = std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let unseen: Vec<_> = paths.filter(|path| !seen.contains(path)).collect();
    let read = |path: std::path::PathBuf| {
        let pod: Value = serde_yaml::from_str(&std::fs::read_to_string(&path).ok()?).ok()?;
        (pod["kind"] == "Pod" && seen.insert(path)).then_some(pod)
    };
    unseen.into_iter().filter_map(read).collect()
}

pub async fn run(directory: &str) -> Result<Infallible> {
    let (mut seen, mut running) = (HashSet::new(), JoinSet::new());
    loop {
        for pod in new_manifests(directory, &mut seen) {
            running.spawn(keep_running(pod));
        }
        tokio::time::sleep(TICK).await;
    }
}

async fn keep_running(pod: Value) -> Result<()> {
    let container = &pod["spec"]["containers"][0];
    let mut command: Vec<String> =
        items(&container["command"]).iter().chain(items(&container["args"])).map(|it| text(it).into()).collect();
    if name(&pod) == "etcd" {
        // kubeadm writes flags for etcd 3.6, and Debian's is 3.5.
        command.retain(|flag| !flag.starts_with("--feature-gates"));
        command.iter_mut().for_each(|flag| *flag = flag.replace("--watch-progress", "--experimental-watch-progress"));
    }
    let logs = format!("/var/log/pods/kube-system_{}_static/{}", name(&pod), text(&container["name"]));
    let first = std::fs::read_dir(&logs).map_or(0, Iterator::count);
    for attempt in first.. {
        process::spawn(&command, format!("{logs}/{attempt}.log"))?.wait().await?;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

pub async fn mirror(node: &Node, directory: &str) -> Result<Infallible> {
    let path = format!("/api/v1/nodes/{}", node.name);
    let uid = until("read the node", || node.api.get(&path)).await["metadata"]["uid"].take();
    let mut seen = HashSet::new();
    loop {
        for mut pod in new_manifests(directory, &mut seen) {
            pod["metadata"]["name"] = format!("{}-{}", name(&pod), node.name).into();
            pod["metadata"]["annotations"]["kubernetes.io/config.mirror"] = "static".into();
            pod["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": uid, "controller": true}]);
            pod["spec"]["nodeName"] = node.name.as_str().into();
            pod["spec"]["tolerations"] = json!([{"operator": "Exists", "effect": "NoExecute"}]);
            until("mirror a pod", || node.api.create("/api/v1/namespaces/kube-system/pods", &pod)).await;
        }
        tokio::time::sleep(TICK * 5).await;
    }
}
