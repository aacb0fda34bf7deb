//! `fault` and `failover`.

use crate::{
    error::{ErrorKind, Result},
    failover::Experiment,
    faults::Injector,
    lab::{
        fault::Fault,
        step::{Failover, Step},
    },
    steps::{Cx, Outcome},
};

pub async fn inject(cx: &Cx, fault: &Fault) -> Result<Outcome> {
    Injector { engine: cx.engine()?, plan: &cx.plan }.inject(fault, |it| cx.expect_to_stop(it)).await?;
    Ok(Outcome::saw(fault.to_string()))
}

pub async fn measure(cx: &Cx, step: &Step, settings: &Failover) -> Result<Outcome> {
    let injector = Injector { engine: cx.engine()?, plan: &cx.plan };
    let experiment = Experiment { injector, settings, vigil: &cx.vigil, stopping: &|it| cx.expect_to_stop(it) };
    let client = step.inside.as_ref().expect("a measurement is checked to have a client");
    // A second try would take a lab that has not recovered for the normal state.
    let measurement = experiment.measure(client).await.map_err(|error| error.of_kind(ErrorKind::Failed))?;
    if let Some(path) = &settings.svg {
        crate::home::publish(&cx.plan.lab.directory.join(path), measurement.svg())?;
    }
    measurement.check(settings.within).map_err(|error| error.detail(measurement.to_string()))?;
    Ok(Outcome { detail: Some(measurement.to_string()), failover: Some(measurement), ..Outcome::default() })
}
