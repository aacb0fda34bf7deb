//! Server-side apply, in stages, returning what changed.

use super::{
    Api, Inventory, Resource,
    inventory::LABEL,
    targets::{Target, Test},
    vigil::Vigil,
};
use crate::{
    digest::sha256,
    error::{Context, Error, Result},
    json::Json,
    object::{CRD, GroupKind, Object, ObjectId},
    readiness,
};
use base64::prelude::*;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, StatusCode};
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;
use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

/// The add-ons', and the users' steps'. Being two, a step can edit one field of an add-on's object.
pub const MANAGERS: [&str; 2] = ["kindlab", "kindlab-steps"];
const DIGEST: &str = "kindlab.io/digest";
const CONCURRENT: usize = 16;

/// What happened to one thing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    /// `Kind/namespace/name`, or a container, network, image or file.
    pub object: String,
    /// What was done to it.
    pub action: Action,
}

/// What a [`Change`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// It did not exist.
    Created,
    /// It existed, and is now different.
    Changed,
    /// It no longer exists.
    Removed,
    /// The file no longer has it, but it may hold data.
    Kept,
}

pub struct Applied {
    pub resource: Resource,
    pub id: ObjectId,
    pub action: Option<Action>,
    /// Whether it is a Job that is deleted once it has finished.
    pub expires: bool,
}

impl Applied {
    pub fn target(&self, test: Test) -> Target {
        Target {
            may_be_gone: self.expires,
            ..Target::named(self.resource.clone(), self.id.namespace.as_deref(), &self.id.name, test)
        }
    }

    pub fn exists(&self) -> Target {
        self.target(Test::Exists)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Write,
    /// Writes all but what would call a pod: with no node, that would block every later request.
    Rehearse,
    /// Says what would change.
    DryRun,
    /// Only finds where each object lives.
    Locate,
}

pub struct Applier<'a> {
    pub api: &'a Api,
    /// Without one, objects are not marked as the lab's.
    pub inventory: Option<&'a Inventory>,
    pub manager: &'static str,
    pub namespace: &'a str,
    pub mode: Mode,
    pub vigil: &'a Vigil,
}

pub fn calls_a_pod(object: &Object) -> bool {
    matches!(object.kind(), "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" | "APIService")
}

fn stage(object: &Object, defined: &HashSet<GroupKind>) -> u8 {
    match object.kind() {
        "Namespace" | CRD => 0,
        // A webhook that came first could refuse the very pods that serve it.
        _ if calls_a_pod(object) => 3,
        _ if defined.contains(&object.id().kind) => 2,
        kind if object.is_workload() || kind == "Pod" || kind == "CronJob" => 2,
        _ => 1,
    }
}

impl Applier<'_> {
    pub async fn apply(&self, objects: &[Object]) -> Result<Vec<Applied>> {
        let definitions = objects.iter().filter(|it| it.kind() == CRD);
        let defines = |it: &Object| GroupKind {
            group: it.value["spec"]["group"].plain(),
            kind: it.value["spec"]["names"]["kind"].plain(),
        };
        let (defined, used): (HashSet<_>, HashSet<_>) =
            (definitions.clone().map(defines).collect(), objects.iter().map(|it| it.id().kind).collect());
        let (mut applied, mut new_namespaces) = (Vec::new(), HashSet::new());
        for (stage, batch) in
            objects.iter().into_group_map_by(|it| stage(it, &defined)).into_iter().sorted_by_key(|it| it.0)
        {
            if stage == 2 && self.writes() {
                let needed = definitions
                    .clone()
                    .filter(|it| used.contains(&defines(it)))
                    .map(|it| Target::definition(it.name()))
                    .collect_vec();
                self.api.gate(&needed, self.vigil).await?;
            }
            let resources = self.resources(&batch).await?;
            if let Some(inventory) = self.inventory.filter(|_| self.writes()) {
                let all = resources.values().collect_vec();
                self.vigil.retry(|| inventory.record(&all)).await?;
            }
            let work = batch
                .iter()
                .map(|it| self.one(it, &resources[&(it.api_version(), it.kind())], &new_namespaces))
                .collect_vec();
            let done: Vec<_> = stream::iter(work).buffered(CONCURRENT).try_collect().await?;
            new_namespaces.extend(
                done.iter()
                    .filter(|it| it.id.kind.kind == "Namespace" && it.action == Some(Action::Created))
                    .map(|it| it.id.name.clone()),
            );
            applied.extend(done);
        }
        Ok(applied)
    }

    fn writes(&self) -> bool {
        matches!(self.mode, Mode::Write | Mode::Rehearse)
    }

    async fn resources<'o>(&self, batch: &[&'o Object]) -> Result<HashMap<(&'o str, &'o str), Resource>> {
        let find = async |object: &'o Object| {
            let (version, kind, began) = (object.api_version(), object.kind(), Instant::now());
            let attempt = || async {
                match self.api.resource(version, kind).await? {
                    Some(resource) => Ok(resource),
                    // Its definition is among what would be created.
                    None if self.mode == Mode::DryRun => {
                        Ok(Resource::built_in(version, kind, object.id().namespace.is_some()))
                    }
                    // Discovery follows a new definition by a moment.
                    None if self.writes() && began.elapsed() < Duration::from_secs(2) => {
                        Err(Error::transient(format!("kind `{kind}` is not served yet")))
                    }
                    None => Err(self.api.unknown_kind(version, kind).await),
                }
            };
            self.vigil
                .retry(attempt)
                .await
                .map(|it| ((version, kind), it))
                .with_context(|| format!("cannot apply {}", object.place()))
        };
        let kinds = batch.iter().unique_by(|it| (it.api_version(), it.kind())).map(|it| find(it)).collect_vec();
        Ok(futures::future::try_join_all(kinds).await?.into_iter().collect())
    }

    async fn one(&self, object: &Object, resource: &Resource, new_namespaces: &HashSet<String>) -> Result<Applied> {
        let mut id = object.id();
        id.namespace = resource.namespaced.then(|| id.namespace.take().unwrap_or(self.namespace.into()));
        let is_new = id.namespace.as_ref().is_some_and(|it| new_namespaces.contains(it));
        let action = match self.mode {
            Mode::Locate => None,
            _ => {
                self.vigil
                    .retry(|| async {
                        self.send(object, resource, &id, is_new)
                            .await
                            .map_err(|it| redacted(it, object))
                            .with_context(|| format!("cannot apply {}", object.place()))
                    })
                    .await?
            }
        };
        Ok(Applied {
            resource: resource.clone(),
            id,
            action,
            expires: readiness::expires(&resource.kind, &object.value),
        })
    }

    async fn send(
        &self,
        object: &Object,
        resource: &Resource,
        id: &ObjectId,
        in_new_namespace: bool,
    ) -> Result<Option<Action>> {
        let (path, mut desired) = (resource.path(id.namespace.as_deref(), &id.name), object.value.clone());
        // What `kubectl get` adds would tie the object to the cluster that it came from.
        let metadata = serde_json::json!({"namespace": id.namespace, "resourceVersion": null, "uid": null, "managedFields": null, "creationTimestamp": null, "generation": null});
        json_patch::merge(&mut desired["metadata"], &metadata);
        let mut before = None;
        if let Some(inventory) = self.inventory {
            if self.manager == MANAGERS[1] {
                inventory.check_single_version(id, sha256(desired.to_string()))?;
            }
            before = inventory.claim(resource, id).await?;
            if before.is_none() && !(in_new_namespace && id.name != "default" && id.name != "kube-root-ca.crt") {
                before = self.api.get(&path).await?;
            }
            // What kindlab only edits is never marked, and so never removed.
            if before
                .as_ref()
                .is_none_or(|it| it["metadata"]["labels"][LABEL] == inventory.lab && is_marked_by(it, self.manager))
            {
                if id.kind.kind != "Secret" {
                    desired["metadata"]["annotations"][DIGEST] = sha256(desired.to_string())[..16].into();
                }
                desired["metadata"]["labels"][LABEL] = inventory.lab.as_str().into();
                // An add-on's object that a step edits differs on purpose. Applying it would undo the edit until that step runs.
                let is_edited = |live: &Value| {
                    self.manager == MANAGERS[0]
                        && is_managed_by(live, MANAGERS[1])
                        && live["metadata"]["annotations"][DIGEST] == desired["metadata"]["annotations"][DIGEST]
                };
                if desired["metadata"]["annotations"][DIGEST].is_string()
                    && before.as_ref().is_some_and(|live| holds(live, &desired, true) || is_edited(live))
                {
                    return Ok(None);
                }
            }
        }
        if self.mode == Mode::DryRun && before.is_none() {
            return Ok(Some(Action::Created));
        }
        let dry_run = if self.mode == Mode::DryRun || (self.mode == Mode::Rehearse && calls_a_pod(object)) {
            "&dryRun=All"
        } else {
            ""
        };
        let path = format!("{path}?fieldManager={}&force=true&fieldValidation=Strict{dry_run}", self.manager);
        let reply =
            self.api.send(Method::PATCH, &path, "application/apply-patch+yaml", desired.to_string().into()).await?;
        if reply.status == StatusCode::CREATED {
            return Ok(Some(Action::Created));
        }
        let after = reply.json()?;
        Ok(before.is_none_or(|before| content(before) != content(after)).then_some(Action::Changed))
    }
}

/// Whether it was this manager that gave the object the lab's label.
pub fn is_marked_by(object: &Value, manager: &str) -> bool {
    let owns_label = |entry: &Value| entry["fieldsV1"]["f:metadata"]["f:labels"].get(format!("f:{LABEL}")).is_some();
    object["metadata"]["managedFields"].items().iter().any(|it| it["manager"] == manager && owns_label(it))
}

fn is_managed_by(object: &Value, manager: &str) -> bool {
    object["metadata"]["managedFields"].items().iter().any(|it| it["manager"] == manager)
}

/// Whether every field of `desired` has that value in `live`. When in doubt it says no, and the server decides.
fn holds(live: &Value, desired: &Value, top: bool) -> bool {
    match desired {
        Value::Object(fields) => fields.iter().all(|(key, it)| {
            // The server leaves this one out of a CRD, and a CRD is the dearest thing to apply again.
            let is_omitted = key == "preserveUnknownFields" && *it == false && live[key].is_null();
            is_omitted
                || (top && matches!(key.as_str(), "apiVersion" | "kind" | "status"))
                || holds(&live[key], it, false)
        }),
        Value::Array(elements) => {
            live.items().len() == elements.len()
                && live.items().iter().zip(elements).all(|(live, it)| holds(live, it, false))
        }
        scalar => live == scalar,
    }
}

/// An object without what changes by itself.
fn content(mut object: Value) -> Value {
    let volatile = serde_json::json!({"apiVersion": null, "kind": null, "status": null, "metadata": {"resourceVersion": null, "managedFields": null}});
    json_patch::merge(&mut object, &volatile);
    object
}

/// The server quotes the values that it refuses.
fn redacted(error: Error, object: &Object) -> Error {
    fn leaves(value: &Value) -> Vec<String> {
        match value {
            Value::Object(fields) => fields.values().flat_map(leaves).collect(),
            Value::Array(elements) => elements.iter().flat_map(leaves).collect(),
            Value::Null => Vec::new(),
            scalar => vec![scalar.plain()],
        }
    }
    let secret = match object.kind() {
        "Secret" => [leaves(&object.value["data"]), leaves(&object.value["stringData"])].concat(),
        _ => leaves(&object.value["spec"]["password"]),
    };
    let spellings = secret
        .iter()
        .flat_map(|it| [it.clone(), BASE64_STANDARD.encode(it), it.escape_default().to_string()])
        .filter(|it| !it.is_empty());
    let message = spellings
        .sorted_by_key(String::len)
        .rev()
        .fold(error.to_string(), |message, it| message.replace(&it, "<redacted>"));
    if message == error.to_string() { error } else { Error::failed(message).of_kind(error.kind()) }
}
