//! `list`.

use crate::{
    engine::{Container, Engine},
    error::Result,
    node::container::CLUSTER_LABEL,
    plan::settings::PURPOSE_LABEL,
    retry::briefly,
    store::Store,
};
use itertools::Itertools;
use serde::Serialize;
use std::collections::BTreeMap;

/// One lab, as the engine has it.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The lab's name.
    pub name: String,
    /// The names of the clusters that kindlab made for it.
    pub clusters: Vec<String>,
    /// How many nodes it has.
    pub nodes: usize,
    /// How many routers it has.
    pub routers: usize,
    /// How many containers it has in all. None for a lab on existing clusters.
    pub containers: usize,
    /// How many of them run.
    pub running: usize,
}

/// The labs in the engine, and those recorded on this machine. Labs on existing clusters are listed without an engine.
pub async fn list() -> Result<Vec<Summary>> {
    let recorded = Store::names()?;
    let containers = match Engine::connect().await {
        Ok(engine) => briefly(|| engine.containers()).await?,
        Err(_)
            if !recorded.is_empty()
                && recorded.iter().all(|it| super::Lab::recorded(it).is_ok_and(|it| !it.spec.needs_engine())) =>
        {
            Vec::new()
        }
        Err(error) => return Err(error),
    };
    let mut labs: BTreeMap<String, Vec<Container>> = recorded.iter().map(|it| (it.to_string(), Vec::new())).collect();
    containers
        .into_iter()
        .filter(|it| !it.lab().is_empty())
        .for_each(|it| labs.entry(it.lab().into()).or_default().push(it));
    let summary = |(name, own): (String, Vec<Container>)| {
        let count = |purpose: &str| own.iter().filter(|it| it.label(PURPOSE_LABEL) == purpose).count();
        let clusters = own
            .iter()
            .map(|it| it.label(CLUSTER_LABEL).to_owned())
            .filter(|it| !it.is_empty())
            .sorted()
            .dedup()
            .collect();
        Summary {
            name,
            clusters,
            nodes: count("node"),
            routers: count("router"),
            containers: own.len(),
            running: own.iter().filter(|it| it.is_running()).count(),
        }
    };
    Ok(labs.into_iter().map(summary).collect())
}
