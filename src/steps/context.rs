//! What the steps of one run share.

use super::{Event, Milestone, Outcome};
use crate::{
    api_server::ApiServer,
    archive::Files,
    cluster::{
        Api, Inventory,
        apply::{self, Applied, Applier},
        targets::Target,
        vigil::Vigil,
    },
    engine::{Container, Engine, Host},
    error::{Context, Result},
    graph::Control,
    image::Image,
    lab::Name,
    node::{credentials::Keys, kubeadm::Config, preloaded::Preloaded},
    object::Object,
    plan::Plan,
    process::Output,
    router,
    store::Store,
};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Deref,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};
use tokio::sync::OnceCell;

/// How a run goes.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// For the whole run. Ten minutes by default.
    pub timeout: Duration,
    /// The kubeconfig to read and to merge into. kubectl's by default.
    pub kubeconfig: Option<PathBuf>,
    /// Lets `up` destroy a lab that cannot be changed in place.
    pub recreate: bool,
    /// Lets `up` remove namespaces, CRDs, volume claims and workers with volumes that the file no longer has.
    pub prune_all: bool,
    /// Told of each thing as it happens.
    pub events: Arc<dyn Fn(Event) + Send + Sync>,
    /// Keeps the lab out of the user's kubeconfig.
    pub(crate) is_private: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(600),
            kubeconfig: None,
            recreate: false,
            prune_all: false,
            is_private: false,
            events: Arc::new(|_| ()),
        }
    }
}

impl Options {
    pub(crate) fn note(&self, text: &str) {
        (self.events)(Event::Note(text));
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Up,
    /// Against a throwaway API server.
    Rehearse,
    /// Judges each gate once.
    Status,
    /// Says what `up` would change in the clusters.
    Diff,
    /// Starts the containers and waits for every gate, but applies nothing and runs no user's command.
    Resume,
}

impl Mode {
    /// Whether objects are taken as they are in the cluster.
    pub fn only_judges(self) -> bool {
        matches!(self, Self::Status | Self::Resume)
    }
}

pub struct Run {
    pub plan: Plan,
    pub mode: Mode,
    pub options: Options,
    pub began: Instant,
    pub store: Store,
    pub engine: Option<Engine>,
    pub host: Host,
    /// The lab's containers when the run began.
    pub found: HashMap<String, Container>,
    pub(super) clusters: Vec<ClusterState>,
    pub(super) preloaded: HashMap<Image, OnceCell<Preloaded>>,
    /// For each node, the phases that earlier runs finished in it.
    pub(super) finished: Mutex<HashMap<Name, HashSet<String>>>,
    /// The IDs of containers that are stopped on purpose. A replacement has the same name.
    pub(super) retiring: Mutex<HashSet<String>>,
    pub(super) routers: Mutex<BTreeMap<String, router::State>>,
}

/// Each field is set by one step, before the milestone that its readers need.
#[derive(Default)]
pub struct ClusterState {
    pub api: OnceLock<(Api, Inventory)>,
    /// The value of `KUBECONFIG` for programs on this machine.
    pub kubeconfig: OnceLock<std::ffi::OsString>,
    pub rehearsal: OnceLock<ApiServer>,
    /// The first control plane's keys and configuration.
    pub origin: OnceCell<(Keys, Config)>,
    /// What the first control plane has in `/etc/kubernetes`.
    pub files: OnceCell<Files>,
    /// Set if pods reach Services although the lab brings no CNI or no kube-proxy: someone has installed their own.
    pub has_other_networking: OnceLock<()>,
    /// The nodes' images before this run loaded any.
    pub stores: OnceCell<Vec<super::load::Store>>,
    pub core_objects: OnceLock<Vec<Object>>,
    pub manifests: [OnceCell<Vec<Object>>; crate::addons::ALL.len()],
}

impl Run {
    pub fn new(plan: Plan, mode: Mode, options: Options, began: Instant) -> Result<Self> {
        Ok(Self {
            store: Store::of(plan.lab.name())?,
            clusters: plan.lab.clusters.iter().map(|_| ClusterState::default()).collect(),
            preloaded: plan.members.iter().map(|it| (it.image.clone(), OnceCell::new())).collect(),
            engine: None,
            host: Host::default(),
            found: HashMap::new(),
            finished: Mutex::default(),
            retiring: Mutex::default(),
            routers: Mutex::default(),
            plan,
            mode,
            options,
            began,
        })
    }
}

/// One step's view of the run.
#[derive(Clone)]
pub struct Cx {
    pub(super) run: Arc<Run>,
    pub(super) control: Control<Milestone>,
    pub vigil: Vigil,
}

impl Deref for Cx {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl Cx {
    pub fn reach(&self, milestone: Milestone) {
        self.control.reach(milestone);
    }

    pub fn engine(&self) -> Result<&Engine> {
        self.run.engine.as_ref().context("this needs a container engine")
    }

    pub fn api(&self, cluster: usize) -> &Api {
        &self.connection(cluster).0
    }

    pub fn inventory(&self, cluster: usize) -> &Inventory {
        &self.connection(cluster).1
    }

    fn connection(&self, cluster: usize) -> &(Api, Inventory) {
        self.clusters[cluster].api.get().expect("a step that uses the API needs `ApiAnswers`")
    }

    pub fn expect_to_stop(&self, container: &Container) {
        self.retiring.lock().expect("never poisoned").insert(container.id.clone());
    }

    /// Applies as the lab's own add-ons.
    pub fn applier(&self, cluster: usize) -> Applier<'_> {
        let mode = match self.mode {
            Mode::Up => apply::Mode::Write,
            Mode::Rehearse => apply::Mode::Rehearse,
            Mode::Status | Mode::Resume => apply::Mode::Locate,
            Mode::Diff => apply::Mode::DryRun,
        };
        Applier {
            api: self.api(cluster),
            inventory: Some(self.inventory(cluster)),
            manager: apply::MANAGERS[0],
            namespace: "default",
            mode,
            vigil: &self.vigil,
        }
    }

    /// Applies objects that have no readiness.
    pub async fn apply(&self, cluster: usize, objects: &[Object]) -> Result<Outcome> {
        self.check_presence(cluster, &self.applier(cluster).apply(objects).await?).await
    }

    /// What has just been applied exists. What was applied earlier may not any more.
    pub async fn check_presence(&self, cluster: usize, applied: &[Applied]) -> Result<Outcome> {
        if self.mode.only_judges() {
            self.gate(cluster, &applied.iter().map(Applied::exists).collect::<Vec<_>>()).await?;
        }
        Ok(Outcome::applied(applied))
    }

    pub async fn gate(&self, cluster: usize, targets: &[Target]) -> Result<()> {
        if self.mode == Mode::Diff { Ok(()) } else { self.api(cluster).gate(targets, &self.vigil).await }
    }

    pub async fn exec(&self, container: &str, command: &[impl AsRef<str> + Sync]) -> Result<Output> {
        let what = itertools::join(command.iter().map(AsRef::as_ref).take_while(|it| !it.starts_with('-')), " ");
        self.engine()?.run(container, command).await?.checked(&format!("`{what}` in `{container}`"))
    }

    pub fn has_finished(&self, node: &Name, phase: &str) -> bool {
        self.finished.lock().expect("never poisoned").get(node).is_some_and(|it| it.contains(phase))
    }

    /// Runs a shell script in a node unless an earlier run finished it. Says whether it was needed.
    ///
    /// A command outlives a killed kindlab, so the next run first waits for it under a lock.
    pub async fn once(&self, node: &Name, phase: &str, script: &str) -> Result<bool> {
        if self.has_finished(node, phase) {
            return Ok(false);
        }
        let script = format!("set -e; [ ! -e {FINISHED}/{phase} ] || exit 0; {script}; : >{FINISHED}/{phase}");
        let output =
            self.engine()?.run(node, &["flock", &format!("/run/kindlab-{phase}.lock"), "sh", "-c", &script]).await?;
        let output = output.checked(&format!("phase `{phase}` in `{node}`"))?;
        // kubeadm only warns of a field that it does not know, and then drops it.
        let errors = String::from_utf8_lossy(&output.stderr).into_owned();
        let dropped = errors.lines().filter_map(|it| it.find("unknown field").map(|at| &it[at..])).next();
        dropped
            .filter(|_| matches!(phase, "control-plane" | "join"))
            .inspect(|it| self.options.note(&format!("kubeadm in `{node}` ignores part of a patch: {it}")));
        Ok(true)
    }
}

/// A directory in each node, with a file for each phase that has finished there.
pub const FINISHED: &str = "/kind/kindlab";
