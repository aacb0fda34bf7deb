//! What steps and runs report.

use crate::{
    cluster::apply::{Action, Applied, Change},
    error::Error,
    failover::Measurement,
};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Outcome {
    pub changes: Vec<Change>,
    /// Why the step, or a part of it, was not run. It then never counts as passed.
    pub not_run: Option<String>,
    /// What was seen, or what a command printed.
    pub detail: Option<String>,
    pub failover: Option<Measurement>,
}

impl Outcome {
    pub fn did(action: Action, object: impl Into<String>) -> Self {
        Self { changes: vec![Change { object: object.into(), action }], ..Self::default() }
    }

    pub fn did_if(changed: bool, action: Action, object: impl Into<String>) -> Self {
        if changed { Self::did(action, object) } else { Self::default() }
    }

    pub fn not_run(why: impl Into<String>) -> Self {
        Self { not_run: Some(why.into()), ..Self::default() }
    }

    pub fn saw(detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()).filter(|it| !it.is_empty()), ..Self::default() }
    }

    pub fn applied(applied: &[Applied]) -> Self {
        Self {
            changes: applied
                .iter()
                .filter_map(|it| Some(Change { object: it.id.to_string(), action: it.action? }))
                .collect(),
            ..Self::default()
        }
    }

    pub fn and(mut self, other: Self) -> Self {
        let join = |a: Option<String>, b: Option<String>| {
            a.into_iter().chain(b).reduce(|a, b| if a == b { a } else { format!("{a}; {b}") })
        };
        self.changes.extend(other.changes);
        Self {
            changes: self.changes,
            not_run: join(self.not_run, other.not_run),
            detail: join(self.detail, other.detail),
            failover: self.failover.or(other.failover),
        }
    }
}

impl FromIterator<Outcome> for Outcome {
    fn from_iter<I: IntoIterator<Item = Self>>(outcomes: I) -> Self {
        outcomes.into_iter().fold(Self::default(), Self::and)
    }
}

/// Something that happens during a run.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The step of that name has begun.
    Started(&'a str),
    /// The step of that name is waiting, and for what.
    Waiting(&'a str, &'a str),
    /// A step is over.
    Ended(&'a StepReport),
    /// Work of that name that is no step, and so has no report, is over.
    Left(&'a str),
    /// Something that the user should know, though it stops nothing.
    Note(&'a str),
    /// The run is over, whether it failed or not.
    Finished(&'a Report),
}

/// How a step ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Status {
    /// It did all its work, and its gates held.
    Passed,
    /// See its error.
    Failed,
    /// It could not run here, in whole or in part, or what it needs did not happen.
    NotRun,
    /// Another step failed while it ran.
    Cancelled,
}

/// One step of a run.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    /// Unique within the run.
    pub name: String,
    /// Whether it is one of the lab's own gates.
    pub gate: bool,
    /// How it ended.
    pub status: Status,
    /// Seconds from the start of the run.
    pub start: Option<f64>,
    /// Seconds from the start of the run.
    pub end: Option<f64>,
    /// What it changed.
    pub changes: Vec<Change>,
    /// What it saw or printed, and why it was not run.
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failover: Option<Measurement>,
    /// Why it failed.
    pub error: Option<Error>,
}

impl StepReport {
    pub(crate) fn seconds(&self) -> f64 {
        self.end.zip(self.start).map_or(0.0, |(end, start)| end - start)
    }
}

/// A whole run.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// The lab's name.
    pub lab: String,
    /// Whether no step failed.
    pub ok: bool,
    /// How long it took.
    pub seconds: f64,
    /// In the order of the plan.
    pub steps: Vec<StepReport>,
    /// The chain of steps, each freed by the one before, that ended last.
    pub critical_path: Vec<String>,
    /// How to use the lab: commands and addresses, by what they are for.
    pub usage: Vec<(String, String)>,
    /// Each router's sessions and routes as last seen.
    pub(crate) routers: BTreeMap<String, crate::router::State>,
    /// The root cause of a failure.
    pub error: Option<Error>,
}

impl Report {
    /// For a run that failed before its first step.
    pub(crate) fn of_refusal(lab: &str, error: &Error) -> Self {
        Self { lab: lab.into(), error: Some(error.clone()), ..Self::default() }
    }

    /// All that the run changed.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.steps.iter().flat_map(|it| &it.changes)
    }
}
