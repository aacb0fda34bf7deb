//! `down` and `stop`.

use super::{Lab, lock};
use crate::{
    cluster::{
        apply::{Action, Change},
        kubeconfig,
    },
    engine::{Engine, Network},
    error::{Error, Result},
    lab::Name,
    retry::briefly,
    steps::Options,
    store::Store,
};
use futures::future::try_join_all;
use itertools::Itertools;
use std::time::Duration;

/// Removes a lab's containers, networks, kubeconfig entries and directory, and nothing else.
///
/// A cluster that the lab names by `context` stays, with all that was applied to it. A lab that does not exist is no error.
pub async fn down(name: &Name, options: &Options) -> Result<Vec<Change>> {
    let _lock = lock(name, options).await?;
    let engine = match Lab::recorded(name) {
        Ok(lab) if !lab.spec.needs_engine() => Engine::connect().await.ok(),
        _ => Some(Engine::connect().await?),
    };
    remove(name, engine.as_ref(), options).await
}

pub(super) async fn remove(name: &Name, engine: Option<&Engine>, options: &Options) -> Result<Vec<Change>> {
    let (store, mut removed) = (Store::of(name)?, Vec::new());
    // A killed run's last request may still be making a container, so the engine is asked until it has nothing.
    while let Some(engine) = engine {
        let (containers, networks) =
            briefly(|| async { tokio::try_join!(engine.containers(), engine.networks()) }).await?;
        let containers = containers.iter().filter(|it| it.lab() == &**name).collect_vec();
        let networks = networks.iter().filter(|it| it.lab == **name).collect_vec();
        if containers.is_empty() && networks.is_empty() {
            break;
        }
        try_join_all(containers.iter().map(|it| crate::retry::retry(|_| (), || engine.remove(&it.name))).collect_vec())
            .await?;
        try_join_all(networks.iter().map(|it| remove_network(engine, it)).collect_vec()).await?;
        removed.extend(
            containers
                .iter()
                .map(|it| format!("container {}", it.name))
                .chain(networks.iter().map(|it| format!("network {}", it.name))),
        );
    }
    let recorded = store.record().ok().flatten().map(|it| it.kubeconfigs).unwrap_or_default();
    let own = store.kubeconfigs();
    for path in kubeconfig::candidates(options.kubeconfig.as_deref())
        .iter()
        .chain(&recorded)
        .unique()
        .filter(|it| !it.starts_with(&store.directory) && (!options.is_private || recorded.contains(it)))
        .collect_vec()
    {
        match kubeconfig::remove(path, name, &own).await {
            Ok(changed) => removed.extend(changed.then(|| format!("entries in {}", path.display()))),
            Err(error) if recorded.contains(path) => return Err(error),
            Err(error) => options.note(&error.to_string()),
        }
    }
    super::restore::forget(name)?;
    removed.extend(store.remove()?.then(|| format!("directory {}", store.directory.display())));
    Ok(removed.into_iter().map(|object| Change { object, action: Action::Removed }).collect())
}

pub(super) async fn remove_network(engine: &Engine, network: &Network) -> Result<()> {
    briefly(|| async {
        let containers = engine.containers().await?;
        let guests = containers.iter().filter(|it| it.networks.contains(&network.name)).map(|it| it.name.as_str());
        engine.remove_network(network, guests.collect_vec().into_iter()).await
    })
    .await
}

/// Stops a lab's containers. [`Lab::start`] and [`Lab::up`] bring it back, with its data.
pub async fn stop(name: &Name, options: &Options) -> Result<Vec<Change>> {
    let (_lock, engine) = (lock(name, options).await?, Engine::connect().await?);
    let containers = briefly(|| engine.containers()).await?.into_iter().filter(|it| it.lab() == &**name).collect_vec();
    if containers.is_empty() {
        return Err(Error::failed(format!("lab `{name}` has no containers")).hint("`kindlab list` shows the labs"));
    }
    let running = containers.iter().filter(|it| it.is_running() || it.is_paused()).collect_vec();
    try_join_all(running.iter().map(|it| briefly(|| engine.stop(&it.name, Duration::from_secs(10)))).collect_vec())
        .await?;
    Ok(running.iter().map(|it| Change { object: format!("container {}", it.name), action: Action::Changed }).collect())
}
