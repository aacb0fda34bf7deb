//! metrics-server, for `kubectl top` and autoscalers.

use super::{Addon, edit};
use crate::{download::Download, json::Json, lab::cluster::Cluster, object::Object};

pub const ADDON: Addon = Addon { name: "metrics-server", manifest, adapt };

fn manifest(cluster: &Cluster) -> Option<Download> {
    let url = "https://github.com/kubernetes-sigs/metrics-server/releases/download/v0.8.0/components.yaml";
    let sha256 = "ff64d1a13b9ac3b0635f0dd985815fb44c23eed4706c04e5db1daadf6bc0a83b";
    cluster.addons.iter().any(|it| &**it == ADDON.name).then(|| Download::pinned(url.into(), sha256))
}

#[expect(clippy::ptr_arg, reason = "other add-ons add objects")]
fn adapt(cluster: &Cluster, objects: &mut Vec<Object>) {
    // A kind node's kubelet signs its own serving certificate.
    for container in edit::container(objects, "metrics-server").filter(|_| cluster.context.is_none()) {
        container["args"].append("--kubelet-insecure-tls".into());
    }
    edit::hasten_probes(objects);
}
