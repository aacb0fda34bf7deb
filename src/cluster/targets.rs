//! What a gate waits for, and how each object is judged.

use super::{Api, Resource};
use crate::{
    error::Result,
    json::Json,
    object::{CRD, ObjectId},
    readiness::{self, Criterion, Verdict},
};
use serde_json::Value;
use std::sync::Arc;

#[derive(Clone)]
pub struct Target {
    pub resource: Resource,
    /// None for all namespaces.
    pub namespace: Option<String>,
    pub select: Select,
    pub test: Test,
    /// Whether it passes by not being there.
    pub may_be_gone: bool,
}

#[derive(Clone)]
pub enum Select {
    Name(String),
    /// Every match must pass, and there must be at least `count`.
    Labels {
        selector: String,
        count: usize,
    },
}

#[derive(Clone)]
pub enum Test {
    /// The kind's own rule, or else the standard conditions.
    Rule,
    /// It has no readiness, and is not being deleted.
    Exists,
    /// A DaemonSet that must run on this many nodes.
    Covering(usize),
    Criteria {
        ready: Criterion,
        failed: Option<Criterion>,
    },
    Custom(Arc<dyn Fn(&Value) -> Verdict + Send + Sync>),
}

impl Target {
    pub fn named(resource: Resource, namespace: Option<&str>, name: &str, test: Test) -> Self {
        Self {
            namespace: namespace.filter(|_| resource.namespaced).map(String::from),
            resource,
            select: Select::Name(name.into()),
            test,
            may_be_gone: false,
        }
    }

    pub fn workload(kind: &str, namespace: &str, name: &str, nodes: usize) -> Self {
        Self::named(
            Resource::built_in("apps/v1", kind, true),
            Some(namespace),
            name,
            if kind == "DaemonSet" { Test::Covering(nodes) } else { Test::Rule },
        )
    }

    pub fn definition(name: &str) -> Self {
        Self::named(Resource::built_in("apiextensions.k8s.io/v1", CRD, false), None, name, Test::Rule)
    }

    pub fn node(name: &str, test: Test) -> Self {
        Self::named(Resource::built_in("v1", "Node", false), None, name, test)
    }

    /// A Service with a ready endpoint in any of its slices.
    pub fn endpoints(namespace: &str, service: &str) -> Self {
        let select = Select::Labels { selector: format!("kubernetes.io/service-name={service}"), count: 1 };
        Self {
            resource: Resource::built_in("discovery.k8s.io/v1", "EndpointSlice", true),
            namespace: Some(namespace.into()),
            select,
            test: Test::Rule,
            may_be_gone: false,
        }
    }

    /// A Service's slices are one set of endpoints, so one ready slice is enough.
    pub(super) fn any_will_do(&self) -> bool {
        self.resource.kind.kind == "EndpointSlice" && matches!(self.test, Test::Rule)
    }

    pub(super) fn wants_deletion(&self) -> bool {
        matches!(&self.test, Test::Criteria { ready, .. } if ready.is_deletion())
    }

    /// Whether a hopeless pod of this object means that the wait is hopeless.
    pub(super) fn depends_on_pods(&self) -> bool {
        let by_health = match &self.test {
            Test::Criteria { ready, .. } => ready.implies_health(),
            other => matches!(other, Test::Rule | Test::Covering(_)),
        };
        by_health
            && matches!(
                (self.resource.kind.group.as_str(), self.resource.kind.kind.as_str()),
                ("apps", _) | ("batch", "Job")
            )
    }

    pub fn subject(&self) -> String {
        let name = match &self.select {
            Select::Name(name) => name.clone(),
            Select::Labels { selector, .. } => {
                if selector.is_empty() {
                    "*".into()
                } else {
                    format!("{{{selector}}}")
                }
            }
        };
        ObjectId { kind: self.resource.kind.clone(), namespace: self.namespace.clone(), name }.to_string()
    }

    pub(super) fn judge(&self, object: &Value) -> Verdict {
        let kind = &self.resource.kind;
        match &self.test {
            Test::Rule => readiness::judge(kind, object),
            Test::Exists => Verdict::when(object["metadata"]["deletionTimestamp"].is_null(), || "it is being deleted"),
            Test::Covering(nodes) => readiness::judge_covering(kind, object, *nodes),
            Test::Custom(test) => test(object),
            Test::Criteria { ready, .. } if ready.is_deletion() || ready.is_creation() => ready.judge(object),
            Test::Criteria { ready, failed } => readiness::unsettled(kind, object).unwrap_or_else(|| {
                if let Some(failed) = failed.as_ref().filter(|it| it.judge(object) == Verdict::Ready) {
                    return Verdict::Failed(format!("it meets `{failed}`"));
                }
                match ready.judge(object) {
                    Verdict::Ready => Verdict::Ready,
                    unmet if ready.implies_health() => Verdict::worst([unmet, readiness::judge(kind, object)]),
                    unmet => unmet,
                }
            }),
        }
    }
}

impl Api {
    /// How objects of a kind are judged when nobody says otherwise.
    ///
    /// A custom resource without a status may never get one, or may not have been seen yet. Its definition tells which.
    pub async fn default_test(&self, resource: &Resource) -> Result<Test> {
        if readiness::has_rule(&resource.kind) {
            return Ok(Test::Rule);
        }
        if !resource.kind.group.contains('.') {
            return Ok(Test::Exists);
        }
        let path = Target::definition("").resource.path(None, &format!("{}.{}", resource.plural, resource.kind.group));
        let reply = self.call(http::Method::GET, &path, &Value::Null).await?;
        if reply.status == http::StatusCode::FORBIDDEN {
            return Ok(Test::Rule);
        }
        let Some(definition) = reply.unless(http::StatusCode::NOT_FOUND)? else { return Ok(Test::Exists) };
        let declares = |version: &Value| {
            let schema = &version["schema"]["openAPIV3Schema"];
            let status = &schema["properties"]["status"];
            let is_open = |it: &Value| it["x-kubernetes-preserve-unknown-fields"] == true;
            status["properties"]["conditions"].is_object()
                || (version["subresources"]["status"].is_object()
                    && (is_open(status) || (status.is_null() && is_open(schema))))
        };
        if definition["spec"]["versions"].items().iter().any(declares) {
            return Ok(Test::Rule);
        }
        let kind = resource.kind.clone();
        let if_reported = move |it: &Value| {
            if it["status"]["conditions"].items().is_empty() {
                readiness::unsettled(&kind, it).unwrap_or(Verdict::Ready)
            } else {
                readiness::judge(&kind, it)
            }
        };
        Ok(Test::Custom(Arc::new(if_reported)))
    }
}
