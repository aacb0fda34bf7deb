//! What a node image brings in `/kind`: its version, and the default CNI and storage class.

use crate::{
    archive::Files,
    error::{Context, Result},
    json::Json,
    lab::cluster::Cluster,
    object::Object,
    yaml::objects,
};
use serde_json::json;

pub const DIRECTORY: &str = "/kind";

pub struct Preloaded(pub Files);

impl Preloaded {
    fn file(&self, name: &str) -> Result<&str> {
        self.0
            .get(&format!("{DIRECTORY}/{name}"))
            .map(String::as_str)
            .with_context(|| format!("the image has no `{DIRECTORY}/{name}`, so it is not a kind node image"))
    }

    pub fn version(&self) -> Result<&str> {
        self.file("version").map(str::trim)
    }

    pub fn storage(&self) -> Result<Vec<Object>> {
        objects("default-storage.yaml", self.file("manifests/default-storage.yaml")?)
    }

    /// The two phrases are the image's way of saying what it expects from kind.
    pub fn cni(&self, cluster: &Cluster) -> Result<Vec<Object>> {
        let mut text = self.file("manifests/default-cni.yaml")?.to_owned();
        if text.contains("would you kindly template this file") {
            let variable = regex::Regex::new(r"\{\{-? *\.PodSubnet *-?\}\}").expect("a valid pattern");
            text = variable.replace_all(&text, cluster.networking.pod_subnet.to_string()).into_owned();
        }
        let mut objects = objects("default-cni.yaml", &text)?;
        for set in objects
            .iter_mut()
            .filter(|it| it.kind() == "DaemonSet" && text.contains("would you kindly patch this file"))
        {
            let endpoint = json!({"name": "CONTROL_PLANE_ENDPOINT", "value": super::internal_endpoint(cluster)});
            set.value.pointer_mut("/spec/template/spec/containers/0").context("the default CNI has no container")?["env"].append(endpoint);
        }
        Ok(objects)
    }
}
