//! `fetch` and `lock`: all that a lab would take from the network, taken now.

use super::{Lab, watched};
use crate::{
    addons,
    engine::Engine,
    error::{Context, ErrorKind, Result},
    home,
    image::Image,
    lab::{self, Input, Overrides},
    lock::Lock,
    plan::{Existing, Plan},
    steps::{
        Options, pull,
        user::{apply, helm},
    },
};
use futures::future::try_join_all;
use itertools::Itertools;
use std::{path::PathBuf, sync::Arc};

/// Obtains the manifests and charts, and returns the images that the lab is known to need.
pub(super) async fn files(lab: &lab::Lab) -> Result<Vec<Image>> {
    let (supply, mut images) = (&lab.supply, lab.images.clone());
    for (cluster, addon) in lab.clusters.iter().cartesian_product(addons::ALL).collect_vec() {
        let objects = addon.objects(cluster, supply).await?;
        images.extend(addons::images(&objects).into_iter().filter(|_| cluster.context.is_none()));
    }
    let downloads = lab.steps.iter().flat_map(|it| it.apply.iter().flatten()).filter_map(apply::download).collect_vec();
    let charts = lab.steps.iter().flat_map(|it| &it.helm).map(|it| helm::archive(lab, it)).collect_vec();
    tokio::try_join!(try_join_all(downloads.iter().map(|it| it.objects(supply)).collect_vec()), try_join_all(charts))?;
    images.extend(Plan::new(lab, &Existing::default())?.members.into_iter().map(|it| it.image));
    Ok(images.into_iter().filter(|_| lab.needs_engine()).unique().collect())
}

/// Returns the digests of what it now has.
pub async fn fetch(lab: &Lab, options: &Options) -> Result<Lock> {
    let (mut lab, gathered) = (lab.spec.clone(), Arc::default());
    lab.supply.gathered = Some(Arc::clone(&gathered));
    watched("fetch", options, async |vigil| {
        let images = files(&lab).await?;
        if !images.is_empty() {
            let engine = Engine::connect().await?;
            try_join_all(
                images.iter().map(|it| vigil.retry(|| pull::ensure(&engine, it, &lab.supply, vigil))).collect_vec(),
            )
            .await?;
        }
        Ok(gathered.lock().expect("never poisoned").clone())
    })
    .await
}

/// Returns the lock file's path and content.
pub async fn lock(mut input: Input, overrides: Overrides, options: &Options) -> Result<(PathBuf, Lock)> {
    let path = input
        .lock_path()
        .context("a lock needs a lab file to stand beside")
        .map_err(|it| it.of_kind(ErrorKind::Input))?;
    // A file of that name that is not a lock may be someone else's.
    input.take_lock()?;
    let lock = fetch(&Lab::load(input, overrides)?, options).await?;
    for (image, _) in lock.images.iter().filter(|(_, digest)| digest.is_none()) {
        options.note(&format!("`{image}` did not come from a registry, so it has no digest to lock"));
    }
    home::publish(&path, lock.to_yaml()).map(|()| (path, lock))
}
