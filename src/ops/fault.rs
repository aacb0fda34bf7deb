//! `fault` and `failover`. Neither takes the lab's lock, so that a `run` step can call them.

use super::Lab;
use crate::{
    cluster::vigil::Vigil,
    error::Result,
    failover::{Experiment, Measurement},
    faults::Injector,
    lab::{Name, fault::Fault, step::Failover},
    steps::Options,
};

/// Returns the faults in force afterwards.
pub async fn inject(lab: &Lab, fault: &Fault) -> Result<Vec<Fault>> {
    let (engine, plan) = lab.running().await?;
    let injector = Injector { engine: &engine, plan: &plan };
    crate::retry::briefly(|| injector.inject(fault, |_| ())).await?;
    injector.in_force().await
}

pub async fn measure(lab: &Lab, client: &Name, settings: &Failover, options: &Options) -> Result<Measurement> {
    let (engine, plan) = lab.running().await?;
    let injector = Injector { engine: &engine, plan: &plan };
    let work = async |vigil: &Vigil| Experiment { injector, settings, vigil, stopping: &|_| () }.measure(client).await;
    super::watched("failover", options, work).await
}
