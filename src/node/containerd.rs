//! kind's patches to containerd's configuration, made before the node's first boot.

use crate::{
    error::{Context, Error, Result},
    lab::cluster::Cluster,
};
use serde_json::{Value, json};

pub const CONFIG: &str = "/etc/containerd/config.toml";

pub fn merge_patch(text: &str) -> Result<Value> {
    toml::from_str(text).map_err(|error| Error::input(format!("the patch is not TOML: {}", error.message())))
}

pub fn json_patch(text: &str) -> Result<json_patch::Patch> {
    serde_json::from_str(text).context("the patch is not a JSON list of RFC 6902 operations")
}

/// With `hosts_directory`, containerd is also pointed at the files that [`super::registry`] writes.
///
/// The node's entrypoint edits `snapshotter = "overlayfs"` as text, and the TOML writer keeps that spelling.
pub fn patched(original: &str, cluster: &Cluster, hosts_directory: bool) -> Result<String> {
    let mut config = merge_patch(original).context("cannot read the node's containerd configuration")?;
    if hosts_directory {
        let plugin = if config["version"] == 2 { "io.containerd.grpc.v1.cri" } else { "io.containerd.cri.v1.images" };
        json_patch::merge(
            &mut config,
            &json!({"plugins": {plugin: {"registry": {"config_path": super::registry::HOSTS}}}}),
        );
    }
    let patches: Vec<_> = cluster.containerd_config_patches.iter().map(|it| merge_patch(it)).collect::<Result<_>>()?;
    let version = config["version"].clone();
    for patch in &patches {
        if patch["version"].is_null() || patch["version"] == version {
            json_patch::merge(&mut config, patch);
        } else if !patches.iter().any(|twin| twin["version"] == version) {
            let error = Error::input(format!(
                "a containerd patch is for configuration version {}, but the node's is {version}",
                patch["version"]
            ));
            return Err(error.hint(format!("write the patch for `version = {version}`")));
        }
    }
    for text in &cluster.containerd_json_patches {
        json_patch::patch(&mut config, &json_patch(text)?).context("a containerd patch does not apply")?;
    }
    toml::to_string(&config).context("the patched containerd configuration is not TOML")
}

/// The snapshotter in the output of `containerd config dump`.
pub fn snapshotter(dump: &str) -> Result<String> {
    let plugins = merge_patch(dump)?["plugins"].take();
    let by_version = [
        &plugins["io.containerd.cri.v1.images"]["snapshotter"],
        &plugins["io.containerd.grpc.v1.cri"]["containerd"]["snapshotter"],
    ];
    by_version
        .iter()
        .find_map(|it| it.as_str())
        .map(String::from)
        .context("containerd's configuration names no snapshotter")
}
