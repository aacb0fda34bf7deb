//! `cache`: the downloads that kindlab keeps, and what removed snapshots have left in the engine.

use super::{Lab, snapshot};
use crate::{
    addons, download,
    engine::Engine,
    error::{Context, Result},
    steps::Options,
    store::Store,
    supply,
};
use itertools::Itertools;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub sha256: String,
    pub bytes: u64,
    /// Known if something uses it.
    pub url: Option<String>,
    pub used_by: Vec<String>,
}

/// Fails if a lab or snapshot cannot be read, since what it uses is then unknown.
pub fn list() -> Result<Vec<Entry>> {
    let labs = Store::names()?
        .into_iter()
        .filter(|it| Store::of(it).is_ok_and(|it| it.directory.join("lab.json").exists()))
        .map(|name| Ok((format!("lab {name}"), Lab::recorded(&name)?)));
    let snapshots =
        snapshot::list()?.into_iter().map(|it| Ok((format!("snapshot {}", it.name), Lab::from_record(it.record()?)?)));
    let mut uses = Vec::new();
    for (user, lab) in labs.chain(snapshots).collect::<Result<Vec<_>>>()? {
        let manifests = lab
            .spec
            .clusters
            .iter()
            .cartesian_product(addons::ALL)
            .filter_map(|(cluster, addon)| (addon.manifest)(cluster))
            .map(|it| (it.sha256, it.url));
        let own = lab
            .spec
            .steps
            .iter()
            .flat_map(|it| &it.apply)
            .flatten()
            .filter_map(|it| Some((it.sha256.clone(), it.url.clone()?)));
        let locked = lab
            .spec
            .supply
            .lock
            .iter()
            .flat_map(|it| &it.downloads)
            .map(|(key, it)| (Some(it.digest.hex().into()), key.clone()));
        uses.extend(
            manifests
                .chain(own)
                .chain(locked)
                .filter_map(|(sha256, url)| Some((sha256?.to_lowercase(), download::shown(&url), user.clone()))),
        );
    }
    let files =
        std::fs::read_dir(supply::directory()?).into_iter().flatten().flatten().filter(|it| it.file_name().len() == 64);
    let entry = |file: std::fs::DirEntry| {
        let sha256 = file.file_name().to_string_lossy().into_owned();
        let own = uses.iter().filter(|it| it.0 == sha256).collect_vec();
        Entry {
            bytes: file.metadata().map_or(0, |it| it.len()),
            url: own.first().map(|it| it.1.clone()),
            used_by: own.iter().map(|it| it.2.clone()).unique().collect(),
            sha256,
        }
    };
    Ok(files.map(entry).sorted_by_key(|it| it.sha256.clone()).collect())
}

/// Returns what it removed. Images that were pulled stay, since other programs may use them.
pub async fn prune(options: &Options) -> Result<Vec<String>> {
    let mut removed = Vec::new();
    for entry in list()?.into_iter().filter(|it| it.used_by.is_empty()) {
        let path = supply::directory()?.join(&entry.sha256);
        std::fs::remove_file(&path).with_context(|| format!("cannot remove `{}`", path.display()))?;
        removed.push(format!("download {}", entry.sha256));
    }
    if let Ok(engine) = Engine::connect().await {
        let _guard = snapshot::guard(options).await?;
        removed.extend(snapshot::sweep(&engine).await?);
    }
    Ok(removed)
}
