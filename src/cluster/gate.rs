//! Waits for objects, with one watch for each kind. An event costs one verdict, however many objects there are.

use super::{
    Api, Resource,
    api::{refusal, unreachable},
    targets::{Select, Target},
    vigil::{Finding, Vigil},
};
use crate::{
    error::{Error, Result},
    json::Json,
    object::ObjectId,
    readiness::{self, Verdict, pod},
    retry::Backoff,
};
use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use itertools::Itertools;
use kube::{
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

/// How often what is still missing is looked over, for progress and for failure. Success does not wait for it.
const REVIEW: Duration = Duration::from_millis(50);
const PODS: usize = usize::MAX;

type Events = BoxStream<'static, (usize, Result<Event<Value>>)>;

/// The targets that share one watch.
struct Group {
    by_name: HashMap<(Option<String>, String), Vec<usize>>,
    by_labels: Vec<usize>,
    listed: bool,
}

/// The objects that one target has matched.
#[derive(Default)]
struct Matches {
    ready: HashSet<ObjectId>,
    unready: BTreeMap<ObjectId, (Verdict, Value)>,
}

struct Gate<'a> {
    api: &'a Api,
    targets: &'a [Target],
    groups: Vec<Group>,
    matches: Vec<Matches>,
    unmet: BTreeSet<usize>,
    troubled_pods: HashMap<ObjectId, (Verdict, Value)>,
}

impl Api {
    pub async fn gate(&self, targets: &[Target], vigil: &Vigil) -> Result<()> {
        let mut gate = Gate {
            api: self,
            targets,
            groups: Vec::new(),
            matches: targets.iter().map(|_| Matches::default()).collect(),
            unmet: BTreeSet::new(),
            troubled_pods: HashMap::new(),
        };
        let mut events = gate.open();
        let (mut wait, mut review, mut watches_pods) = (vigil.wait(), tokio::time::interval(REVIEW), false);
        let mut broken: BTreeMap<usize, Error> = BTreeMap::new();
        review.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let is_listed = gate.groups.iter().all(|it| it.listed);
            if is_listed && gate.unmet.is_empty() {
                return wait.observe(Vec::new()).map(drop);
            }
            tokio::select! {
                Some((group, event)) = events.next() => match event {
                    Ok(event) => {
                        if !matches!(event, Event::Init) {
                            broken.remove(&group);
                        }
                        gate.take(group, event);
                    }
                    // Pods only explain. Without the right to see them, the gate still works.
                    Err(_) if group == PODS => {}
                    Err(error) if error.is_transient() && vigil.is_patient() => drop(broken.insert(group, error)),
                    Err(error) => return Err(error),
                },
                _ = review.tick() => if is_listed {
                    wait.observe(gate.findings())?;
                    let workloads = gate.unmet.iter().map(|it| &targets[*it]).filter(|it| it.depends_on_pods()).collect_vec();
                    if !workloads.is_empty() && !std::mem::replace(&mut watches_pods, true) {
                        events.push(self.watch(PODS, &Resource::built_in("v1", "Pod", true), common_namespace(&workloads), watcher::Config::default()));
                    }
                } else {
                    wait.record(broken.values().map(|it| Finding::about("", Verdict::waiting(it.to_string()))).collect());
                },
            }
        }
    }

    /// Lists in pages, then watches. It lists again after 410 Gone, and goes on after a lost connection.
    fn watch(&self, group: usize, resource: &Resource, namespace: Option<&str>, config: watcher::Config) -> Events {
        let version = resource.api_version.rsplit('/').next().unwrap_or_default().into();
        let (kind, plural, api_version) =
            (resource.kind.kind.clone(), resource.plural.clone(), resource.api_version.clone());
        let resource = ApiResource { group: resource.kind.group.clone(), version, api_version, kind, plural };
        let api: kube::Api<DynamicObject> = match namespace {
            Some(namespace) => kube::Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => kube::Api::all_with(self.client.clone(), &resource),
        };
        let next = move |(mut stream, mut backoff, failed): (BoxStream<'static, _>, Backoff, bool)| async move {
            if failed {
                backoff.pause().await;
            }
            let event = translate(stream.next().await?);
            let failed = event.is_err();
            Some(((group, event), (stream, backoff, failed)))
        };
        // A watch that has gone silent is replaced after this many seconds.
        futures::stream::unfold(
            (watcher::watcher(api, config.timeout(20)).boxed(), Backoff::up_to(Duration::from_millis(500)), false),
            next,
        )
        .boxed()
    }
}

fn translate(event: watcher::Result<Event<DynamicObject>>) -> Result<Event<Value>> {
    use watcher::Error::*;
    let json = |mut object: DynamicObject| {
        object.metadata.managed_fields = None;
        json!(object)
    };
    match event {
        Ok(Event::Init) => Ok(Event::Init),
        Ok(Event::InitDone) => Ok(Event::InitDone),
        Ok(Event::Apply(it) | Event::InitApply(it)) => Ok(Event::Apply(json(it))),
        Ok(Event::Delete(it)) => Ok(Event::Delete(json(it))),
        // An API server that is starting refuses everything until it has read its roles.
        Err(WatchStartFailed(error) | WatchFailed(error)) => {
            Err(unreachable(error).of_kind(crate::error::ErrorKind::Transient))
        }
        Err(InitialListFailed(error)) => Err(unreachable(error)),
        Err(WatchError(status)) => {
            Err(refusal(status.code, status.message).of_kind(crate::error::ErrorKind::Transient))
        }
        Err(other) => Err(Error::from_source(other)),
    }
}

fn common_namespace<'a>(targets: &[&'a Target]) -> Option<&'a str> {
    targets.iter().map(|it| it.namespace.as_deref()).all_equal_value().ok().flatten()
}

impl Gate<'_> {
    fn open(&mut self) -> SelectAll<Events> {
        let selector = |target: &Target| match &target.select {
            Select::Name(_) => String::new(),
            Select::Labels { selector, .. } => selector.clone(),
        };
        let mut events = SelectAll::new();
        for ((resource, selector), indices) in
            (0..self.targets.len()).into_group_map_by(|it| (&self.targets[*it].resource, selector(&self.targets[*it])))
        {
            let mut group = Group { by_name: HashMap::new(), by_labels: Vec::new(), listed: false };
            for index in indices.iter().copied() {
                match &self.targets[index].select {
                    Select::Name(name) => group
                        .by_name
                        .entry((self.targets[index].namespace.clone(), name.clone()))
                        .or_default()
                        .push(index),
                    Select::Labels { .. } => group.by_labels.push(index),
                }
            }
            let mut config = watcher::Config::default().labels(&selector);
            if let (Ok((_, name)), []) = (group.by_name.keys().exactly_one(), &group.by_labels[..]) {
                config = config.fields(&format!(
                    "metadata.name={}",
                    name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=")
                ));
            }
            let members = indices.iter().map(|it| &self.targets[*it]).collect_vec();
            events.push(self.api.watch(self.groups.len(), resource, common_namespace(&members), config));
            self.groups.push(group);
        }
        events
    }

    fn take(&mut self, group: usize, event: Event<Value>) {
        if group == PODS {
            return self.take_pod(event);
        }
        let Group { by_name, by_labels, listed } = &mut self.groups[group];
        let (object, exists) = match event {
            Event::Apply(it) | Event::InitApply(it) => (it, true),
            Event::Delete(it) => (it, false),
            Event::Init | Event::InitDone => {
                *listed = matches!(event, Event::InitDone);
                tracing::debug!(group, "{}", if *listed { "listed" } else { "listing" });
                let (restart, all) =
                    (!*listed, by_name.values().flatten().chain(by_labels.iter()).copied().collect_vec());
                return all.into_iter().for_each(|index| {
                    self.update(index, |it| {
                        if restart {
                            *it = Matches::default()
                        }
                    })
                });
            }
        };
        let (namespace, name) =
            (object["metadata"]["namespace"].as_str().map(String::from), object["metadata"]["name"].plain());
        let in_scope =
            |index: &&usize| self.targets[**index].namespace.is_none() || self.targets[**index].namespace == namespace;
        let concerned = by_labels
            .iter()
            .filter(in_scope)
            .chain(by_name.get(&(namespace.clone(), name)).into_iter().flatten())
            .copied()
            .collect_vec();
        for index in concerned {
            let target = &self.targets[index];
            let id = ObjectId::of(&target.resource.kind, &object);
            // Among a selector's matches, those on their way out neither count nor hold the gate.
            let leaving = matches!(target.select, Select::Labels { .. })
                && !target.wants_deletion()
                && !object["metadata"]["deletionTimestamp"].is_null();
            // A Job that is deleted for having finished keeps its last verdict.
            let has_expired = readiness::expires(&target.resource.kind, &object)
                && matches!(target.select, Select::Name(_))
                && !target.wants_deletion();
            let verdict = ((exists || has_expired) && !leaving).then(|| target.judge(&object));
            self.update(index, |matches| {
                matches.ready.remove(&id);
                matches.unready.remove(&id);
                match verdict {
                    Some(Verdict::Ready) => drop(matches.ready.insert(id)),
                    Some(verdict) => drop(
                        matches
                            .unready
                            .insert(id, (verdict, if target.depends_on_pods() { object.clone() } else { Value::Null })),
                    ),
                    None => {}
                }
            });
        }
    }

    fn update(&mut self, index: usize, edit: impl FnOnce(&mut Matches)) {
        edit(&mut self.matches[index]);
        let (target, Matches { ready, unready }) = (&self.targets[index], &self.matches[index]);
        let met = ready.len() >= wanted(target) && (unready.is_empty() || target.any_will_do());
        if met {
            self.unmet.remove(&index)
        } else {
            self.unmet.insert(index)
        };
    }

    fn take_pod(&mut self, event: Event<Value>) {
        let id = |pod: &Value| ObjectId::of(&crate::object::GroupKind::new("v1", "Pod"), pod);
        match event {
            Event::Apply(pod) | Event::InitApply(pod) => match pod::trouble(&pod) {
                Some(verdict) => drop(self.troubled_pods.insert(id(&pod), (verdict, pod))),
                None => drop(self.troubled_pods.remove(&id(&pod))),
            },
            Event::Delete(pod) => drop(self.troubled_pods.remove(&id(&pod))),
            Event::Init => self.troubled_pods.clear(),
            Event::InitDone => {}
        }
    }

    fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (target, Matches { ready, unready }) in self.unmet.iter().map(|it| (&self.targets[*it], &self.matches[*it]))
        {
            for (id, (verdict, object)) in unready {
                let own = self
                    .troubled_pods
                    .iter()
                    .filter(|(_, (_, pod))| !object.is_null() && pod::is_current(pod, &id.kind.kind, object));
                let pods = own
                    .sorted_by_key(|(pod, _)| *pod)
                    .map(|(pod, (verdict, _))| verdict.clone().map_reason(|it| format!("pod `{}`: {it}", pod.name)));
                let verdict = Verdict::worst(pods.chain([verdict.clone()]));
                findings.push(Finding {
                    subject: id.to_string(),
                    verdict,
                    object: Some((self.api.clone(), target.resource.clone(), id.clone())),
                });
            }
            match (ready.len() + unready.len(), &target.select) {
                (found, _) if found >= wanted(target) => {}
                (_, Select::Name(_)) => {
                    findings.push(Finding::about(target.subject(), Verdict::waiting("it does not exist")))
                }
                (found, _) => findings.push(Finding::about(
                    target.subject(),
                    Verdict::waiting(format!("{found} of {} exist", wanted(target))),
                )),
            }
        }
        findings
    }
}

fn wanted(target: &Target) -> usize {
    match target.select {
        _ if target.wants_deletion() || target.may_be_gone => 0,
        Select::Name(_) => 1,
        Select::Labels { count, .. } => count,
    }
}
