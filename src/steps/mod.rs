//! A lab's steps. Each file says what its steps need, does the work, and returns what changed.
//!
//! Steps look before they create, so a run continues from whatever an earlier one left. A step never prints.

mod addon;
pub mod api;
pub mod boot;
mod calico;
mod causes;
mod cluster_gates;
mod context;
mod control_plane;
mod core_objects;
mod join;
pub mod load;
mod mesh;
pub mod metallb;
mod node_health;
mod outcome;
mod probe;
mod prune;
pub mod pull;
mod register;
mod retire;
mod runner;
mod sessions;
pub mod side;
pub mod traffic;
pub mod user;

pub use context::{Cx, Mode, Options, Run};
pub use outcome::{Event, Outcome, Report, Status, StepReport};
pub use runner::run;

use crate::{error::Result, image::Image, lab::Name, plan::Plan};
use futures::{FutureExt, future::BoxFuture};
use std::{sync::Arc, time::Duration};

/// Each adds its steps for a plan. Users' steps follow the built-in ones, since they need them all.
const SOURCES: &[fn(&Plan, &mut Vec<Step>)] = &[
    pull::steps,
    side::steps,
    boot::steps,
    control_plane::steps,
    api::steps,
    core_objects::steps,
    join::steps,
    register::steps,
    retire::steps,
    load::steps,
    addon::steps,
    calico::steps,
    metallb::steps,
    cluster_gates::steps,
    mesh::steps,
    sessions::steps,
    traffic::steps,
    user::steps,
    prune::steps,
];

pub fn all(plan: &Plan) -> Vec<Step> {
    let mut steps = Vec::new();
    SOURCES.iter().for_each(|add| add(plan, &mut steps));
    steps
}

/// What a step can wait for. A number is a cluster's index.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Milestone {
    /// The step of that name has finished.
    Done(String),
    Pulled(Image),
    /// The first control plane holds the cluster's keys.
    Keyed(usize),
    /// The container runs, and commands can be run in it.
    Started(Name),
    PodsWritten(Name),
    /// It takes kindlab's own requests, which need no role.
    ApiServes(usize),
    /// It is ready.
    ApiAnswers(usize),
    /// kubeadm's ConfigMaps are there for workers to read.
    Configured(usize),
    CoreApplied(usize),
    Retired(usize),
    ImagesLoaded(usize, &'static str),
    /// An add-on's CRDs are established, and all but its workloads is applied.
    Defined(usize, &'static str),
    /// What an add-on's pods must find is there.
    Prepared(usize, &'static str),
    /// The lab's objects for an add-on are applied.
    Customised(usize, &'static str),
    Deployed(usize, &'static str),
    RolledOut(usize, &'static str),
    DnsAnswers(usize),
}

/// In which modes a step runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// It changes containers or runs commands: only for `up`.
    Machine,
    /// It needs only an API server, and heeds the mode itself.
    Api,
    /// It only ever changes objects: for `up`, and for `plan` to show.
    Change,
    /// It judges what only nodes and routers can bring about.
    Gate,
}

pub struct Step {
    pub name: String,
    pub scope: Scope,
    pub needs: Vec<Milestone>,
    pub reaches: Vec<Milestone>,
    /// Whether users' steps wait for it.
    pub precedes_users: bool,
    pub timeout: Option<Duration>,
    /// It does nothing, and is not reported.
    pub is_barrier: bool,
    work: Arc<dyn Fn(Cx) -> BoxFuture<'static, Result<Outcome>> + Send + Sync>,
}

impl Step {
    /// `work` starts again after a transient error.
    pub fn new<F: Future<Output = Result<Outcome>> + Send + 'static>(
        scope: Scope,
        name: String,
        work: impl Fn(Cx) -> F + Send + Sync + 'static,
    ) -> Self {
        let reaches = vec![Milestone::Done(name.clone())];
        Self {
            name,
            scope,
            needs: Vec::new(),
            reaches,
            precedes_users: true,
            timeout: None,
            is_barrier: false,
            work: Arc::new(move |cx| work(cx).boxed()),
        }
    }

    pub fn needs(mut self, milestones: impl IntoIterator<Item = Milestone>) -> Self {
        self.needs.extend(milestones);
        self
    }

    pub fn reaches(mut self, milestone: Milestone) -> Self {
        self.reaches.push(milestone);
        self
    }
}

/// Adds a step that stands for many milestones, so that edges grow with their sum and not their product.
fn barrier(steps: &mut Vec<Step>, name: &str, milestones: Vec<Milestone>) -> Milestone {
    let step = Step::new(Scope::Api, name.into(), async |_| Ok(Outcome::default())).needs(milestones);
    steps.push(Step { is_barrier: true, precedes_users: false, ..step });
    Milestone::Done(name.into())
}

/// A step's name, with its cluster's if the lab has several.
fn titled(plan: &Plan, cluster: usize, name: &str) -> String {
    if plan.lab.clusters.len() == 1 { name.into() } else { format!("{}: {name}", plan.cluster(cluster).name()) }
}
