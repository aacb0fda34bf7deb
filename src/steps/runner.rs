//! Runs steps on the graph: deadlines, retries, events, and the report.

use super::{Cx, Event, Milestone, Mode, Outcome, Report, Run, Scope, Status, Step, StepReport, causes};
use crate::{
    cluster::{diagnose, vigil::Vigil},
    error::{Error, ErrorKind, Result},
    graph::{self, Control, Task, Timing},
};
use futures::{FutureExt, StreamExt};
use std::{iter::successors, sync::Arc, time::Duration};
use tokio::time::Instant;

/// The report is returned whether the run failed or not.
pub async fn run(run: &Arc<Run>, steps: Vec<Step>) -> Report {
    let names: Vec<_> = steps.iter().map(|it| it.name.clone()).collect();
    let shown: Vec<_> = steps.iter().map(|it| is_shown(it, run.mode)).collect();
    let gates: Vec<_> = steps.iter().map(|it| it.scope == Scope::Gate).collect();
    let mut observer =
        Observer { run, gates: &gates, names: &names, shown: &shown, offset: run.began.elapsed(), first_failure: None };
    let mut death = None;
    let watch = async { death = Some(first_death(run).await) };
    let endings = graph::run(steps.into_iter().map(|it| task(run, it)).collect(), &mut observer, watch).await;

    let reports: Vec<_> = endings
        .iter()
        .enumerate()
        .map(|(index, it)| observer.describe(index, it.timing.as_ref(), it.result.as_ref()))
        .collect();
    let last = endings
        .iter()
        .enumerate()
        .filter_map(|(index, it)| Some((it.timing?.end, index)))
        .max()
        .map(|(_, index)| index);
    let path: Vec<_> = successors(observer.first_failure.or(last), |it| endings[*it].timing?.freed_by)
        .filter(|it| shown[*it])
        .collect();
    // Steps that time out together are reported together, the earliest in the plan first: the rest may only follow from it.
    let mut failures =
        reports.iter().filter_map(|it| Some(it.error.clone()?.within(format!("step `{}` failed", it.name))));
    let with_details = |it: Error| itertools::join([it.to_string()].iter().chain(it.details()), "\n");
    let error = death.or_else(|| failures.next().map(|first| failures.map(with_details).fold(first, Error::detail)));
    Report {
        lab: run.plan.lab.name().to_string(),
        ok: error.is_none(),
        seconds: run.began.elapsed().as_secs_f64(),
        critical_path: path.iter().rev().map(|it| names[*it].clone()).collect(),
        steps: reports.into_iter().zip(&shown).filter_map(|(report, shown)| shown.then_some(report)).collect(),
        usage: Vec::new(),
        routers: run.routers.lock().expect("never poisoned").clone(),
        error: error.map(causes::advise),
    }
}

fn runs(step: &Step, mode: Mode) -> bool {
    match step.scope {
        Scope::Api => true,
        Scope::Change => matches!(mode, Mode::Up | Mode::Diff),
        Scope::Gate => mode == Mode::Up || mode.only_judges(),
        Scope::Machine => mode == Mode::Up || (mode == Mode::Resume && step.precedes_users),
    }
}

/// A rehearsal lists the gates and users' steps that it cannot run. Work on containers is simply not part of it.
fn is_shown(step: &Step, mode: Mode) -> bool {
    !step.is_barrier
        && (runs(step, mode) || (mode == Mode::Rehearse && (step.scope == Scope::Gate || !step.precedes_users)))
}

fn task(run: &Arc<Run>, step: Step) -> Task<Milestone, Outcome> {
    let (runs, run, limit, work) = (runs(&step, run.mode), run.clone(), step.timeout, step.work);
    let attempt = async move |control: Control<Milestone>| {
        if !runs {
            return Ok(Outcome::not_run("it needs nodes"));
        }
        let (began, progress) = (Instant::now(), control.clone());
        let deadline = limit
            .map(|it| began + it)
            .into_iter()
            .fold(Instant::from_std(run.began + run.options.timeout), Instant::min);
        let cx = Cx {
            vigil: Vigil::new(matches!(run.mode, Mode::Up | Mode::Rehearse | Mode::Resume), move |text| {
                progress.progress(text)
            }),
            run,
            control,
        };
        let attempts = cx.vigil.retry(|| {
            work(cx.clone()).inspect(|result| {
                if result.as_ref().is_err_and(Error::is_transient) {
                    cx.vigil.forget()
                }
            })
        });
        let error = match tokio::time::timeout_at(deadline, attempts).await {
            Ok(Ok(outcome)) => return Ok(outcome),
            Ok(Err(error)) => error,
            Err(_) => Error::failed(cx.vigil.last_seen())
                .within(format!("timed out after {:.1}s", began.elapsed().as_secs_f64())),
        };
        Err(diagnose::attach(error, &cx.vigil).await.of_kind(ErrorKind::Failed))
    };
    Task { needs: step.needs, reaches: step.reaches, work: Box::new(move |control| attempt(control).boxed()) }
}

/// Resolves when one of the lab's containers dies unasked, or the engine does.
async fn first_death(run: &Run) -> Error {
    let Some(engine) = run.engine.as_ref().filter(|_| matches!(run.mode, Mode::Up | Mode::Resume)) else {
        return std::future::pending().await;
    };
    loop {
        let mut deaths = std::pin::pin!(engine.deaths(run.plan.lab.name()));
        while let Some((id, name)) = deaths.next().await {
            if !run.retiring.lock().expect("never poisoned").contains(&id)
                && run.plan.members.iter().any(|it| *it.container == name)
            {
                return engine.post_mortem(&name).await;
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        if let Err(error) = engine.networks().await
            && !error.is_transient()
        {
            return error.within(format!("the container engine at `{}` stopped answering", engine.address));
        }
    }
}

struct Observer<'a> {
    run: &'a Run,
    names: &'a [String],
    shown: &'a [bool],
    gates: &'a [bool],
    /// How long after the start of the run the graph started.
    offset: Duration,
    first_failure: Option<usize>,
}

impl Observer<'_> {
    fn describe(&self, task: usize, timing: Option<&Timing>, result: Option<&Result<Outcome>>) -> StepReport {
        let outcome = result.and_then(|it| it.as_ref().ok());
        let status = match result {
            Some(Ok(outcome)) if outcome.not_run.is_none() => Status::Passed,
            Some(Err(_)) => Status::Failed,
            None if timing.is_some() => Status::Cancelled,
            _ => Status::NotRun,
        };
        StepReport {
            name: self.names[task].clone(),
            gate: self.gates[task],
            status,
            start: timing.map(|it| (self.offset + it.start).as_secs_f64()),
            end: timing.map(|it| (self.offset + it.end).as_secs_f64()),
            changes: outcome.map(|it| it.changes.clone()).unwrap_or_default(),
            detail: outcome
                .and_then(|it| it.not_run.iter().chain(&it.detail).cloned().reduce(|a, b| format!("{a}; {b}"))),
            failover: outcome.and_then(|it| it.failover.clone()),
            error: result.and_then(|it| it.as_ref().err().cloned()),
        }
    }

    fn tell(&self, task: usize, event: Event) {
        if self.shown[task] {
            (self.run.options.events)(event);
        }
    }
}

impl graph::Observer<Outcome> for Observer<'_> {
    fn started(&mut self, task: usize) {
        self.tell(task, Event::Started(&self.names[task]));
    }

    fn progressed(&mut self, task: usize, text: &str) {
        self.tell(task, Event::Waiting(&self.names[task], text));
    }

    fn ended(&mut self, task: usize, timing: &Timing, result: &Result<Outcome>) -> bool {
        self.tell(task, Event::Ended(&self.describe(task, Some(timing), Some(result))));
        if result.is_err() {
            self.first_failure.get_or_insert(task);
        }
        // Past the run's deadline every step is about to end with its own evidence.
        result.is_ok() || self.run.mode == Mode::Status || self.run.began.elapsed() >= self.run.options.timeout
    }
}
