//! A Kubernetes object as JSON, and the one spelling of its identity.

use crate::json::Json;
use serde::Serialize;
use serde_json::{Value, json};
use std::{fmt, sync::Arc};

pub const CRD: &str = "CustomResourceDefinition";

#[derive(Debug, Clone)]
pub struct Object {
    pub value: Value,
    /// The file or URL and the line that it came from, if a user wrote it.
    pub origin: Option<(Arc<str>, u64)>,
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self { value, origin: None }
    }
}

impl Object {
    /// An object that has only `body` beside its identity.
    pub fn new(api_version: &str, kind: &str, namespace: Option<&str>, name: &str, body: Value) -> Self {
        let mut value = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        if let Some(namespace) = namespace {
            value["metadata"]["namespace"] = namespace.into();
        }
        json_patch::merge(&mut value, &body);
        value.into()
    }

    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].text()
    }

    pub fn kind(&self) -> &str {
        self.value["kind"].text()
    }

    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].text()
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::of(&GroupKind::new(self.api_version(), self.kind()), &self.value)
    }

    pub fn is_workload(&self) -> bool {
        matches!(self.kind(), "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet" | "Job")
            && self.value["spec"]["template"].is_object()
    }

    /// The identity, with the place in its file.
    pub fn place(&self) -> String {
        match &self.origin {
            Some((file, line)) => format!("{} ({file}:{line})", self.id()),
            None => self.id().to_string(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { group: api_version.split_once('/').map_or("", |(group, _)| group).into(), kind: kind.into() }
    }
}

/// Written `Kind/namespace/name`, or `Kind/name` outside namespaces.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    pub kind: GroupKind,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectId {
    pub fn of(kind: &GroupKind, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let namespace = metadata["namespace"].as_str().filter(|it| !it.is_empty());
        Self { kind: kind.clone(), namespace: namespace.map(String::from), name: metadata["name"].text().into() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind.kind, self.name),
            None => write!(f, "{}/{}", self.kind.kind, self.name),
        }
    }
}

impl Serialize for ObjectId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A LoadBalancer Service's addresses.
pub fn ingress_addresses(service: &Value) -> Vec<std::net::IpAddr> {
    service["status"]["loadBalancer"]["ingress"].items().iter().filter_map(|it| it["ip"].text().parse().ok()).collect()
}
