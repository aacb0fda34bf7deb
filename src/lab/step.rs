//! Users' own steps and readiness rules.

use super::{
    fault::Fault,
    scalars::{Name, Span, Within, as_text},
};
use crate::{object::Object, readiness::Criterion};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeMap, path::PathBuf};

/// Has exactly one of `apply`, `helm`, `wait`, `run`, `fault` and `failover`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Step {
    pub name: Name,
    /// Steps that must finish first.
    #[serde(default)]
    pub needs: Vec<Name>,
    /// The time that the step may take. What is left of the run's by default.
    pub timeout: Option<Span>,
    /// Needed when the lab has several clusters.
    pub cluster: Option<Name>,
    /// For objects that name none. `default` by default.
    pub namespace: Option<Name>,
    #[schemars(with = "Option<super::shorthand::OneOrMany<super::shorthand::ManifestForm>>")]
    pub apply: Option<Vec<Manifest>>,
    /// Edits to the objects of `apply`.
    #[serde(default)]
    pub patches: Vec<Patch>,
    /// Whether `apply` and `helm` wait for their objects to be ready. On by default.
    pub gate: Option<bool>,
    pub helm: Option<Helm>,
    #[schemars(with = "Option<super::shorthand::OneOrMany<super::shorthand::TextOr<Wait>>>")]
    pub wait: Option<Vec<Wait>>,
    /// A command and its arguments, or one line for `sh -c`.
    #[schemars(with = "Option<super::shorthand::TextOr<Vec<Value>>>")]
    pub run: Option<Vec<String>>,
    /// Such as `cut worker`, `loss 10% leaf1 spine1`, `delay 50ms tor`, `partition a,b c`, `stop a`, `freeze a` or `heal`.
    pub fault: Option<Fault>,
    pub failover: Option<Failover>,
    /// The node, router or host in which `run` runs, or from which probes and `failover`'s requests are sent. This machine by default.
    #[serde(rename = "in")]
    pub inside: Option<Name>,
    /// More environment for `run`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Value>")]
    pub env: BTreeMap<String, String>,
}

/// Injects a fault while traffic runs, measures, and heals it.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Failover {
    pub fault: Fault,
    /// The `ADDRESS:PORT` to connect to, by TCP.
    pub to: String,
    /// The router whose sessions and route are timed. The sender by default, or else its gateway.
    pub router: Option<Name>,
    /// 3 by default.
    pub trials: Option<Within<1, 100>>,
    /// The step fails if requests fail for longer in any trial.
    pub within: Option<Span>,
    /// A file to draw the trials in.
    pub svg: Option<PathBuf>,
}

/// Has exactly one of `path`, `url`, `kustomize` and `object`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// A file, or a directory whose YAML and JSON files are read in order of name.
    pub path: Option<PathBuf>,
    pub url: Option<String>,
    /// The SHA-256 of the URL's content. With it, the download is cached.
    pub sha256: Option<String>,
    /// A directory with a kustomization.
    pub kustomize: Option<PathBuf>,
    pub object: Option<Value>,
    /// Whether `${{ ... }}` in its values is filled in.
    pub template: bool,
    /// The objects of `path` or `object`.
    #[serde(skip)]
    pub objects: Vec<Object>,
}

/// Has exactly one of `merge` and `json`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub target: Target,
    /// An RFC 7386 merge patch.
    pub merge: Option<Value>,
    /// RFC 6902 operations.
    pub json: Option<Vec<Value>>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub kind: String,
    pub name: Option<String>,
    pub namespace: Option<String>,
}

impl Target {
    pub fn matches(&self, object: &Object) -> bool {
        let id = object.id();
        self.kind == id.kind.kind
            && self.name.as_ref().is_none_or(|it| *it == id.name)
            && (self.namespace.is_none() || self.namespace == id.namespace)
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Helm {
    /// A directory, a chart's name in `repo`, or an `oci://` reference.
    pub chart: String,
    pub repo: Option<String>,
    #[schemars(extend("type" = ["string", "number", "null"]))]
    pub version: Option<String>,
    /// The step's name by default.
    pub release: Option<Name>,
    /// Beats `valuesFiles`.
    pub values: Option<Value>,
    #[serde(default)]
    pub values_files: Vec<PathBuf>,
}

impl Helm {
    pub fn is_local(&self) -> bool {
        self.repo.is_none() && !self.chart.contains("://")
    }
}

/// Has exactly one of `object`, `http`, `tcp` and `dns`.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Wait {
    /// `KIND/NAME`, or `KIND` for all that `selector` matches, as kubectl spells them.
    pub object: Option<String>,
    pub selector: Option<String>,
    /// The fewest objects that must match. 1 by default.
    pub count: Option<Within<1, 1_000_000>>,
    /// `condition=TYPE[=STATUS]`, `jsonpath={PATH}[=VALUE]`, `create` or `delete`. The kind's own rule by default.
    #[serde(rename = "for")]
    pub until: Option<Criterion>,
    /// A URL that must answer.
    pub http: Option<String>,
    /// The status that `http` must answer with. Any from 200 to 299 by default.
    pub status: Option<Within<100, 599>>,
    /// Text that the answer to `http` must contain.
    pub contains: Option<String>,
    /// A `HOST:PORT` that must accept a connection.
    pub tcp: Option<String>,
    /// A name that the cluster's DNS must resolve.
    pub dns: Option<String>,
}
as_text!(Criterion, {"type": "string", "pattern": "^(create|delete|condition=.+|jsonpath=.+)$"});

/// When objects of a kind are ready, in place of kindlab's own rule.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// `Kind`, or `Kind.group`.
    pub kind: String,
    pub ready: Criterion,
    pub failed: Option<Criterion>,
}
