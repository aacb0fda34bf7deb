//! What can be done with a lab, a file for each operation. Those that are only a mode of the graph are here.

mod access;
pub mod cache;
pub mod capture;
pub mod describe;
pub mod doctor;
mod down;
pub mod exec;
pub mod fault;
pub mod fetch;
pub mod forward;
pub mod init;
mod list;
pub mod load;
pub mod logs;
mod preflight;
pub mod render;
mod restore;
pub mod snapshot;
mod survey;
mod temporary;
mod up;
mod usage;
pub mod view;
pub mod wait;

pub use down::{down, stop};
pub use list::{Summary, list};
pub use restore::restore;
pub use temporary::TemporaryLab;

use crate::{
    cluster::vigil::Vigil,
    engine::Engine,
    error::{Context, Error, Result, suggest},
    lab::{
        self, Input, Name, Overrides,
        versions::{Minor, OLDEST_KUBERNETES},
    },
    plan::{self, Existing, Plan},
    steps::{self, Event, Mode, Options, Report, Run},
    store::{Record, Store},
};
use std::{sync::Arc, time::Instant};
use survey::Survey;

/// A lab file that has passed every check that needs no engine and no network.
#[derive(Clone)]
pub struct Lab {
    spec: lab::Lab,
    input: Input,
    overrides: Overrides,
}

impl Lab {
    /// Reads and checks a lab. The error lists all of its problems.
    pub fn load(input: Input, overrides: Overrides) -> Result<Self> {
        Ok(Self { spec: plan::load(&input, &overrides)?, input, overrides })
    }

    /// The lab of that name, as it was last brought up on this machine.
    pub fn recorded(name: &Name) -> Result<Self> {
        let known = Store::names()?;
        let unknown = || {
            Error::failed(format!("no lab is named `{name}`")).hint(if known.is_empty() {
                "`kindlab up` makes one".into()
            } else {
                suggest(name, &known)
            })
        };
        Self::from_record(Store::of(name)?.record()?.ok_or_else(unknown)?)
    }

    fn from_record(record: Record) -> Result<Self> {
        Self::load(record.input, Overrides { is_recorded: true, ..record.overrides })
    }

    /// The name that `down` and the other commands know it by.
    pub fn name(&self) -> &Name {
        self.spec.name()
    }

    /// Why `up` would refuse the lab although its file is valid.
    pub fn unsupported(&self) -> Option<Error> {
        let mut images = self.spec.clusters.iter().flat_map(|it| &it.nodes).map(|it| it.image());
        let (image, version) = images.find_map(|it| Some((it, Minor::of(it).filter(|it| *it < OLDEST_KUBERNETES)?)))?;
        let error = Error::input(format!(
            "Kubernetes {version}, in `{image}`, is older than {OLDEST_KUBERNETES}, the oldest that kindlab supports"
        ));
        Some(error.hint("name a newer image in the file, or with `--image`"))
    }

    /// Applies the lab's objects to a throwaway API server, and waits on every gate that needs no node.
    pub async fn rehearse(&self, options: &Options) -> Result<Report> {
        let run =
            Run::new(Plan::new(&self.spec, &Existing::default())?, Mode::Rehearse, options.clone(), Instant::now())?;
        execute(run).await
    }

    /// Judges every gate now. It fails if one does not hold.
    pub async fn status(&self, options: &Options) -> Result<Report> {
        self.on_existing(Mode::Status, options).await
    }

    /// Starts a stopped lab and waits for its gates. It applies nothing and runs no `run` step.
    pub async fn start(&self, options: &Options) -> Result<Report> {
        self.on_existing(Mode::Resume, options).await
    }

    async fn on_existing(&self, mode: Mode, options: &Options) -> Result<Report> {
        let _lock = lock(self.name(), options).await?;
        let began = Instant::now();
        execute(self.survey(mode == Mode::Resume).await?.into_run(&self.spec, mode, options, began)?).await
    }

    /// The engine, and the plan with the addresses that the lab has there.
    pub(crate) async fn running(&self) -> Result<(Engine, Plan)> {
        let survey = self.survey(false).await?;
        let plan = Plan::new(&self.spec, &survey.existing(&self.spec))?;
        Ok((survey.engine.with_context(|| format!("lab `{}` has no containers of its own", self.name()))?, plan))
    }

    async fn survey(&self, repair: bool) -> Result<Survey> {
        let survey = Survey::take(&self.spec, repair).await?;
        if survey.engine.is_some() && survey.own().next().is_none() {
            return Err(
                Error::failed(format!("lab `{}` has no containers", self.name())).hint("`kindlab up` makes them")
            );
        }
        Ok(survey)
    }
}

async fn lock(lab: &Name, options: &Options) -> Result<std::fs::File> {
    let (store, mut holder) = (Store::of(lab)?, String::new());
    let taken = tokio::time::timeout(
        options.timeout,
        store.lock(|it| {
            holder = it.into();
            options.note(&format!("waiting for {it}, which holds lab `{lab}`"));
        }),
    );
    let taken = taken.await;
    taken.unwrap_or_else(|_| Err(Error::failed(format!("{holder} still holds lab `{lab}`"))))
}

/// Runs work that is no step as if it were one: with progress, and by the deadline.
async fn watched<T>(name: &'static str, options: &Options, work: impl AsyncFnOnce(&Vigil) -> Result<T>) -> Result<T> {
    let events = options.events.clone();
    events(Event::Started(name));
    let vigil = Vigil::new(true, move |text| events(Event::Waiting(name, &text)));
    let result = tokio::time::timeout(options.timeout, work(&vigil)).await;
    (options.events)(Event::Left(name));
    result.unwrap_or_else(|_| Err(Error::failed(vigil.last_seen()).within("timed out")))
}

async fn execute(run: Run) -> Result<Report> {
    let steps = steps::all(&run.plan);
    let run = Arc::new(run);
    let mut report = steps::run(&run, steps).await;
    if report.ok && matches!(run.mode, Mode::Up | Mode::Resume) {
        report.usage = usage::of(&run);
    }
    (run.options.events)(Event::Finished(&report));
    report.error.clone().map_or(Ok(report), Err)
}
