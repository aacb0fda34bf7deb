//! Which objects in a cluster are a lab's, so that a second run can skip them and a changed file can remove them.
//!
//! An object that kindlab created carries the lab's label. A ConfigMap lists their kinds, and is written before they are.

use super::{
    Api, Resource,
    apply::{Action, Change, MANAGERS, is_marked_by},
};
use crate::{
    error::{Context, Error, Result},
    json::Json,
    object::{CRD, GroupKind, ObjectId},
    readiness::{self, Verdict},
};
use futures::future::try_join_all;
use serde_json::{Map, Value, json};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
};
use tokio::sync::OnceCell;

pub const LABEL: &str = "kindlab.io/lab";

type Live = Arc<OnceCell<Mutex<HashMap<ObjectId, Value>>>>;

pub struct Inventory {
    pub(super) api: Api,
    pub(super) lab: String,
    /// The kinds that earlier runs applied, with an API version for each.
    earlier: OnceCell<BTreeMap<GroupKind, String>>,
    live: Mutex<HashMap<GroupKind, Live>>,
    wanted: Mutex<HashSet<ObjectId>>,
    /// The CRDs that were established when they were listed.
    established: Mutex<HashSet<String>>,
    /// The digest of each object that a user's step has applied in this run.
    by_steps: Mutex<HashMap<ObjectId, String>>,
}

impl Inventory {
    pub fn new(api: Api, lab: &str) -> Self {
        Self {
            api,
            lab: lab.into(),
            earlier: OnceCell::new(),
            live: Mutex::default(),
            wanted: Mutex::default(),
            established: Mutex::default(),
            by_steps: Mutex::default(),
        }
    }

    fn path(&self) -> String {
        Resource::built_in("v1", "ConfigMap", true).path(Some("kube-system"), &format!("kindlab-{}", self.lab))
    }

    async fn earlier(&self) -> Result<&BTreeMap<GroupKind, String>> {
        let read = async || {
            let record =
                self.api.get(&self.path()).await.context("cannot read the lab's inventory")?.unwrap_or_default();
            let kind = |(key, version): (&String, &Value)| {
                (GroupKind::new(version.text(), key.split('.').next().unwrap_or(key)), version.plain())
            };
            Ok(record["data"].as_object().into_iter().flatten().map(kind).collect())
        };
        self.earlier.get_or_try_init(read).await
    }

    pub(super) async fn record(&self, resources: &[&Resource]) -> Result<()> {
        let earlier = self.earlier().await?;
        let new = resources.iter().filter(|it| earlier.get(&it.kind) != Some(&it.api_version));
        let data: Map<_, _> =
            new.map(|it| (format!("{}.{}", it.kind.kind, it.kind.group), json!(it.api_version))).collect();
        let record = json!({"metadata": {"name": format!("kindlab-{}", self.lab)}, "data": data});
        if !data.is_empty()
            && !self
                .api
                .create("/api/v1/namespaces/kube-system/configmaps", &record)
                .await
                .context("cannot write the lab's inventory")?
        {
            self.api.merge(&self.path(), &record).await.context("cannot write the lab's inventory")?;
        }
        Ok(())
    }

    async fn list(&self, resource: &Resource) -> Result<HashMap<ObjectId, Value>> {
        let listed =
            self.api.list(&resource.collection(None), &[("labelSelector", &format!("{LABEL}={}", self.lab))]).await?;
        let is_established =
            |it: &&Value| resource.kind.kind == CRD && readiness::judge(&resource.kind, it) == Verdict::Ready;
        self.established
            .lock()
            .expect("never poisoned")
            .extend(listed.iter().filter(is_established).map(|it| it["metadata"]["name"].plain()));
        Ok(listed.into_iter().map(|it| (ObjectId::of(&resource.kind, &it), it)).collect())
    }

    /// Notes that the lab has this object. Returns it as it was when the run began, at most once, if it is the lab's.
    pub(super) async fn claim(&self, resource: &Resource, id: &ObjectId) -> Result<Option<Value>> {
        let is_first = self.wanted.lock().expect("never poisoned").insert(id.clone());
        if !is_first || self.earlier().await?.get(&resource.kind) != Some(&resource.api_version) {
            return Ok(None);
        }
        let cell = self.live.lock().expect("never poisoned").entry(resource.kind.clone()).or_default().clone();
        let live = cell.get_or_try_init(async || self.list(resource).await.map(Mutex::new)).await?;
        Ok(live.lock().expect("never poisoned").remove(id))
    }

    /// Steps share a field manager, so a second version of an object would erase the first one's fields, on every run.
    pub(super) fn check_single_version(&self, id: &ObjectId, digest: String) -> Result<()> {
        match self.by_steps.lock().expect("never poisoned").entry(id.clone()).or_insert_with(|| digest.clone()) {
            first if *first == digest => Ok(()),
            _ => Err(Error::failed("the lab's steps also apply another version of it")
                .hint("keep one, and edit it with `patches`")),
        }
    }

    /// CRDs are large, and a gate would list them all again.
    pub fn has_seen_established(&self, name: &str) -> bool {
        self.established.lock().expect("never poisoned").contains(name)
    }

    pub fn is_claimed(&self, id: &ObjectId) -> bool {
        self.wanted.lock().expect("never poisoned").contains(id)
    }

    /// For when something else may have changed the cluster since its objects were listed.
    pub fn forget_listings(&self) {
        self.live.lock().expect("never poisoned").clear();
    }

    /// Removes the lab's objects that no step of this run has claimed. Those that hold data go only with `all`.
    pub async fn prune(&self, all: bool, dry_run: bool) -> Result<Vec<Change>> {
        self.prune_where(|_| true, |id, _| !self.is_claimed(id), all, dry_run).await
    }

    /// Removes those of the lab's objects that are stale, among the kinds chosen.
    pub async fn prune_where(
        &self,
        chosen: impl Fn(&GroupKind) -> bool,
        is_stale: impl Fn(&ObjectId, &Value) -> bool,
        all: bool,
        dry_run: bool,
    ) -> Result<Vec<Change>> {
        let of_kind = async |(kind, version): (&GroupKind, &String)| {
            let Some(resource) = self.api.resource(version, &kind.kind).await? else { return Ok(Vec::new()) };
            let listed = self
                .live
                .lock()
                .expect("never poisoned")
                .get(kind)
                .and_then(|it| Some(it.get()?.lock().expect("never poisoned").clone()));
            let mut live = match listed {
                Some(unclaimed) => unclaimed,
                None => self.list(&resource).await?,
            };
            // Controllers copy labels to what they make, so the label alone proves nothing.
            let is_ours = |it: &Value| MANAGERS.iter().any(|manager| is_marked_by(it, manager));
            live.retain(|id, it| is_stale(id, it) && is_ours(it) && it["metadata"]["deletionTimestamp"].is_null());
            Result::<Vec<_>>::Ok(live.into_keys().map(|id| (resource.clone(), id)).collect())
        };
        let mut stale = try_join_all(
            self.earlier().await?.iter().filter(|(kind, _)| chosen(kind)).map(of_kind).collect::<Vec<_>>(),
        )
        .await?
        .concat();
        stale.sort_by_key(|(_, id)| (removal_order(&id.kind), id.clone()));
        let mut changes = Vec::new();
        for (resource, id) in stale {
            let holds_data =
                matches!(id.kind.kind.as_str(), "Namespace" | "PersistentVolumeClaim" | "PersistentVolume" | CRD);
            let action = if holds_data && !all { Action::Kept } else { Action::Removed };
            if action == Action::Removed && !dry_run {
                self.api
                    .delete(&resource.path(id.namespace.as_deref(), &id.name))
                    .await
                    .with_context(|| format!("cannot remove {id}"))?;
            }
            changes.push(Change { object: id.to_string(), action });
        }
        Ok(changes)
    }
}

/// Webhooks go first, so that none is left to refuse the rest, and what others refer to goes last.
fn removal_order(kind: &GroupKind) -> u8 {
    match kind.kind.as_str() {
        "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" | "APIService" => 0,
        "BGPAdvertisement" | "L2Advertisement" | "BGPPeer" => 1,
        _ if kind.group.contains('.') && !kind.group.ends_with(".k8s.io") => 2,
        "Namespace" | CRD => 4,
        _ => 3,
    }
}
