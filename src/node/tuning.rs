//! The configuration that a node really starts from.
//!
//! It is apart from `/kind/kubeadm.conf`, so that this file and kubeadm's ConfigMaps stay as kind has them.

use super::{
    Node, arguments, internal_endpoint,
    kubeadm::{Config, DISCOVERY},
    patch,
};
use crate::error::Result;
use itertools::Itertools;
use serde_json::{Value, json};
use std::net::SocketAddr;

/// A worker finds the cluster by a file of its own credentials, unless a patch has changed how it does.
pub fn worker_config(node: &Node, own: &Config, token: &str) -> Config {
    let mut config = own.clone();
    let unpatched =
        json!({"apiServerEndpoint": internal_endpoint(node.cluster), "token": token, "unsafeSkipCAVerification": true});
    if config.join["discovery"]["bootstrapToken"] == unpatched {
        json_patch::merge(
            &mut config.join["discovery"],
            &json!({"bootstrapToken": null, "file": {"kubeConfigPath": DISCOVERY}}),
        );
    }
    config
}

/// `first` is the configuration of `planes[0]`, which is the whole cluster's, and `own` that of `node`.
///
/// All control planes start at once as founding members of etcd, where kind joins them one by one.
pub fn control_plane_config(node: &Node, own: &Config, first: &Config, planes: &[Node]) -> Result<Config> {
    let mut config = Config { api: own.api, join: Value::Null, ..first.clone() };
    if node.name != planes[0].name {
        // A joining control plane takes its own settings from its JoinConfiguration.
        config.init["localAPIEndpoint"] = own.join["controlPlane"]["localAPIEndpoint"].clone();
        for field in ["nodeRegistration", "patches"] {
            json_patch::merge(&mut config.init, &json!({field: null}));
            json_patch::merge(&mut config.init, &json!({field: own.join[field]}));
        }
        config.cluster["kubernetesVersion"] = own.cluster["kubernetesVersion"].clone();
        for document in [&mut config.cluster, &mut config.init] {
            document["apiVersion"] = own.api.name().into();
            arguments::reshape(document, own.api.lists_arguments());
        }
        patch::settle(&mut config)?;
    }
    let alone = planes.len() == 1;
    let members =
        planes.iter().map(|it| format!("{}=https://{}", it.name, SocketAddr::new(it.addresses[0], 2380))).join(",");
    let list = config.api.lists_arguments();
    let tune = |component: &mut Value, flags: Value| {
        // The user's own arguments beat ours, and so does a configuration file.
        let theirs = component["extraArgs"].take();
        let has_file = arguments::pairs(&theirs).iter().any(|(name, _)| name == "config");
        let ours = arguments::pairs(&flags).into_iter().filter(|(name, value)| {
            !value.is_null() && !has_file && !arguments::pairs(&theirs).iter().any(|it| it.0 == *name)
        });
        component["extraArgs"] = arguments::in_form(arguments::pairs(&theirs).into_iter().chain(ours), list);
    };
    // One copy has nobody to elect, and after a restart would wait out its own lease.
    let elect = alone.then_some(false);
    tune(&mut config.cluster["scheduler"], json!({"leader-elect": elect}));
    // At 20 requests a second, filling its caches alone takes the controller manager seconds.
    tune(
        &mut config.cluster["controllerManager"],
        json!({"leader-elect": elect, "kube-api-qps": 500, "kube-api-burst": 1000}),
    );
    if config.cluster["etcd"]["external"].is_null() {
        // A lone member still waits an election time-out before it leads. Neither setting touches durability.
        let flags = if alone {
            json!({"election-timeout": 250, "heartbeat-interval": 50})
        } else {
            json!({"initial-cluster": members})
        };
        tune(&mut config.cluster["etcd"]["local"], flags);
    }
    Ok(config)
}
