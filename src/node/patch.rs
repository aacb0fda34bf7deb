//! kind's patches to kubeadm's documents, with kind's semantics but for one thing: none is dropped in silence.

use super::{
    Node, arguments,
    kubeadm::{Api, Config},
};
use crate::{
    error::{Context, Error, Result, suggest},
    json::Json,
    lab::{
        cluster::{self, Cluster, JsonPatch},
        entries,
    },
    yaml,
};
use serde_json::{Value, json};

const KUBEADM_VERSIONS: [&str; 3] = ["kubeadm.k8s.io/v1beta2", "kubeadm.k8s.io/v1beta3", "kubeadm.k8s.io/v1beta4"];

/// Fields that v1beta3 has no place for.
const ONLY_IN_V1BETA4: [&str; 13] = [
    "/timeouts",
    "/dryRun",
    "/encryptionAlgorithm",
    "/certificateValidityPeriod",
    "/caCertificateValidityPeriod",
    "/proxy",
    "/dns/disabled",
    "/nodeRegistration/imagePullSerial",
    "/apiServer/extraEnvs",
    "/controllerManager/extraEnvs",
    "/scheduler/extraEnvs",
    "/etcd/local/extraEnvs",
    "/etcd/external/httpEndpoints",
];

/// One entry of a list of patches.
pub struct Patch<'a> {
    /// Its place below the cluster, or below the node if `of_node`.
    pub path: String,
    pub of_node: bool,
    body: Body<'a>,
}

enum Body<'a> {
    Merge(&'a str),
    Json(&'a JsonPatch),
}

/// A patch for one document.
struct Edit {
    kind: String,
    api_version: Option<String>,
    change: Value,
}

/// A node's patches, in the order in which they apply.
pub fn all<'a>(cluster: &'a Cluster, node: &'a cluster::Node) -> impl Iterator<Item = Patch<'a>> {
    let level = |of_node, merges: &'a [String], operations: &'a [JsonPatch]| {
        let merges = entries("kubeadmConfigPatches", merges).map(|(path, it)| (path, Body::Merge(it)));
        merges
            .chain(entries("kubeadmConfigPatchesJSON6902", operations).map(|(path, it)| (path, Body::Json(it))))
            .map(move |(path, body)| Patch { path, of_node, body })
    };
    level(false, &cluster.kubeadm_config_patches, &cluster.kubeadm_json_patches).chain(level(
        true,
        &node.kubeadm_config_patches,
        &node.kubeadm_json_patches,
    ))
}

impl Patch<'_> {
    fn edits(&self) -> Result<Vec<Edit>> {
        let read = |text| {
            yaml::values("patch", text).map_err(|error| {
                Error::input(format!(
                    "the patch is not YAML: {}",
                    error.details().concat().lines().next().unwrap_or_default()
                ))
            })
        };
        Ok(match self.body {
            Body::Merge(text) => {
                let edit = |change: Value| Edit {
                    kind: change["kind"].text().into(),
                    api_version: change["apiVersion"].as_str().map(String::from),
                    change,
                };
                read(text)?.into_iter().filter(|it| !it.is_null()).map(edit).collect()
            }
            Body::Json(JsonPatch { group, version, kind, patch }) => {
                let api_version = (!group.is_empty() || !version.is_empty()).then(|| format!("{group}/{version}"));
                vec![Edit {
                    kind: kind.clone(),
                    api_version,
                    change: read(patch)?.into_iter().next().unwrap_or_default(),
                }]
            }
        })
    }

    pub fn apply(&self, config: &mut Config, node: &Node) -> Result<()> {
        let api = config.api;
        for edit in self.edits()? {
            let kinds: Vec<String> = config.documents_mut().map(|it| it["kind"].plain()).collect();
            let unmatched = |what: String, hint: String| {
                Error::input(format!("this patch can match nothing: no document has {what}")).hint(hint)
            };
            let document =
                config.documents_mut().find(|it| it["kind"] == edit.kind).ok_or_else(|| match edit.kind.as_str() {
                    "KubeProxyConfiguration" => {
                        unmatched(format!("kind `{}`", edit.kind), "remove the patch, or `kubeProxyMode: none`".into())
                    }
                    kind => unmatched(format!("kind `{kind}`"), suggest(kind, &kinds)),
                })?;
            let pinned = edit.api_version.as_deref().filter(|it| document["apiVersion"] != *it);
            if let Some(pinned) = pinned {
                if !KUBEADM_VERSIONS.contains(&pinned) || document["apiVersion"] != api.name() {
                    return Err(unmatched(
                        format!("kind `{}` and apiVersion `{pinned}`", edit.kind),
                        format!("write `{}`, or leave the version out", document["apiVersion"].text()),
                    ));
                }
                let mut peers = all(node.cluster, node.settings)
                    .filter(|it| it.of_node == self.of_node)
                    .flat_map(|it| it.edits().unwrap_or_default());
                if peers.any(|it| it.kind == edit.kind && it.api_version.as_deref() == Some(api.name())) {
                    continue;
                }
            }
            let version = document["apiVersion"].clone();
            match self.body {
                Body::Merge(_) => merge(document, &edit.change, api.lists_arguments()),
                Body::Json(_) => {
                    // Paths address the document as it is in the version that they were written for.
                    arguments::reshape(document, pinned.map_or(api.lists_arguments(), |it| it == Api::V1Beta4.name()));
                    let operations: json_patch::Patch = serde_json::from_value(edit.change)
                        .context("the patch is not a list of RFC 6902 operations")?;
                    json_patch::patch(document, &operations).context("the patch does not apply")?;
                    arguments::reshape(document, api.lists_arguments());
                }
            }
            document
                .as_object_mut()
                .context("the patch replaces the whole document")?
                .insert("apiVersion".into(), version);
            settle(config)?;
        }
        Ok(())
    }
}

/// RFC 7386, except that arguments merge by name and `certSANs` only grow.
fn merge(target: &mut Value, patch: &Value, list_arguments: bool) {
    let Some(fields) = patch.as_object() else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (field, value) in fields {
        match value {
            _ if field == "certSANs" => value.items().iter().for_each(|name| {
                if !target[field.as_str()].items().contains(name) {
                    target[field].append(name.clone());
                }
            }),
            Value::Null => drop(target.as_object_mut().map(|it| it.shift_remove(field))),
            _ if arguments::is_arguments(field) => arguments::merge(&mut target[field], value, list_arguments),
            _ => merge(&mut target[field], value, list_arguments),
        }
    }
}

/// Moves the fields that changed place between versions to where the version in use has them.
pub(super) fn settle(config: &mut Config) -> Result<()> {
    let take = |document: &mut Value, parent: &str, field: &str| {
        document.pointer_mut(parent)?.as_object_mut()?.shift_remove(field)
    };
    // v1beta2's only value here was the default.
    take(&mut config.cluster, "/dns", "type");
    let Config { api, cluster, init, join, .. } = config;
    let moves = [
        (cluster, "apiServer", "timeoutForControlPlane", Some(init), "controlPlaneComponentHealthCheck"),
        (join, "discovery", "timeout", None, "discovery"),
    ];
    for (old_home, parent, field, new_home, timeout) in moves {
        if *api == Api::V1Beta4 {
            if let Some(value) = take(old_home, &format!("/{parent}"), field) {
                merge(new_home.unwrap_or(old_home), &json!({"timeouts": {timeout: value}}), true);
            }
            continue;
        }
        let new_home = new_home.unwrap_or(&mut *old_home);
        let value = take(new_home, "/timeouts", timeout);
        if new_home["timeouts"] == json!({}) {
            take(new_home, "", "timeouts");
        }
        value.into_iter().for_each(|value| merge(old_home, &json!({parent: {field: value}}), false));
    }
    let homeless = ONLY_IN_V1BETA4
        .iter()
        .find(|path| [&config.cluster, &config.init, &config.join].iter().any(|it| it.pointer(path).is_some()));
    match homeless.filter(|_| config.api == Api::V1Beta3) {
        Some(path) => {
            Err(Error::input(format!("kubeadm's v1beta3, which this Kubernetes version gets, has no `{path}`"))
                .hint("use Kubernetes 1.36 or later, or remove the field"))
        }
        None => Ok(()),
    }
}
