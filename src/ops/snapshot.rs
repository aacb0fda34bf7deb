//! Snapshots: an image of each container and a copy of each volume in the engine, and a directory that names them.
//!
//! The directory is put in place last, so a snapshot that was not finished is never seen.

use super::{Lab, lock, survey::Survey};
use crate::{
    digest::sha256,
    engine::{Engine, Spec},
    error::{Context, Error, Result, suggest},
    home,
    image::Image,
    lab::Name,
    node::{
        container::{CLUSTER_LABEL, ROLE_LABEL},
        registry,
    },
    plan::{Member, Purpose, settings::PURPOSE_LABEL},
    steps::{Mode, Options, Run},
    store::{FORMAT, Record, Store},
    yaml,
};
use futures::future::join_all;
use ipnet::Ipv4Net;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    time::Instant,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub format: u32,
    pub name: Name,
    pub lab: Name,
    pub created: String,
    /// The start of its images' and volumes' names.
    pub id: String,
    pub subnets: BTreeMap<String, Ipv4Net>,
    /// Network, container and address.
    pub addresses: Vec<(String, String, Ipv4Addr)>,
}

fn root() -> Result<PathBuf> {
    Ok(home::state()?.join("snapshots"))
}

/// Of all that this user's snapshots have in the engine. Other users of the engine have their own.
fn prefix() -> Result<String> {
    Ok(format!("kindlab-snapshot-{}-", &sha256(root()?.to_string_lossy().as_bytes())[..8]))
}

/// Held while snapshots' images and volumes are made, used or removed.
pub(super) async fn guard(options: &Options) -> Result<std::fs::File> {
    home::lock(&root()?.join(".lock"), |holder| {
        options.note(&format!("waiting for {holder}, which works on snapshots"))
    })
    .await
}

/// Where a container keeps its data.
pub(super) fn volume_path(member: &Member) -> Option<&'static str> {
    match member.purpose {
        Purpose::Node { .. } => Some("/var"),
        Purpose::Registry(_) => Some(registry::STORAGE),
        _ => None,
    }
}

impl Snapshot {
    pub fn open(name: &Name) -> Result<Self> {
        let path = root()?.join(&**name).join("snapshot.json");
        if !path.exists() {
            return Err(Error::input(format!("no snapshot is named `{name}`"))
                .hint(suggest(name, list()?.iter().map(|it| &it.name))));
        }
        serde_json::from_str(&yaml::read_file(&path, yaml::MAX_BYTES)?)
            .with_context(|| format!("cannot use `{}`", path.display()))
    }

    /// A copy of the lab's own directory.
    pub(super) fn store(&self) -> Result<PathBuf> {
        Ok(root()?.join(&*self.name).join("lab"))
    }

    pub(super) fn record(&self) -> Result<Record> {
        Record::parse(&yaml::read_file(&self.store()?.join("lab.json"), yaml::MAX_BYTES)?)
            .with_context(|| format!("cannot use snapshot `{}`", self.name))
    }

    pub(super) fn image(&self, member: &Member) -> Image {
        Image { repository: self.id.clone(), tag: Some(member.container.to_string()), digest: None }
    }

    pub(super) fn volume(&self, member: &Member) -> String {
        format!("{}-{}", self.id, member.container)
    }

    /// A container that copies a member's volume. It must not pass for the node whose image it has.
    pub(super) fn helper(&self, run: &Run, member: &Member) -> Spec {
        let mut spec =
            Spec::new(&self.lab, &format!("{}{}", member.container, super::restore::COPYING), &self.image(member));
        [(CLUSTER_LABEL, ""), (ROLE_LABEL, ""), (PURPOSE_LABEL, "helper")]
            .into_iter()
            .for_each(|(key, value)| spec.label(key, value));
        spec.body["Hostname"] = "helper".into();
        if run.host.remaps_users {
            spec.body["HostConfig"]["UsernsMode"] = "host".into();
        }
        spec
    }
}

pub fn list() -> Result<Vec<Snapshot>> {
    let entries = std::fs::read_dir(root()?)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|it| it.path().join("snapshot.json").exists());
    entries
        .filter_map(|it| it.file_name().to_str()?.parse::<Name>().ok())
        .sorted()
        .map(|it| Snapshot::open(&it))
        .collect()
}

/// Freezes all of the lab's containers at once, copies them, and lets them go on.
pub async fn save(lab: &Lab, name: &Name, options: &Options) -> Result<Snapshot> {
    let (_lock, _guard) = (lock(lab.name(), options).await?, guard(options).await?);
    let survey = Survey::take(&lab.spec, true).await?;
    let (existing, run) =
        (survey.existing(&lab.spec), survey.into_run(&lab.spec, Mode::Status, options, Instant::now())?);
    let engine = run.engine.as_ref().context("a lab on existing clusters has nothing to snapshot")?;
    if root()?.join(&**name).exists() {
        return Err(Error::input(format!("a snapshot named `{name}` exists"))
            .hint(format!("choose another name, or `kindlab snapshot rm {name}`")));
    }
    if let Some(missing) = run.plan.members.iter().find(|it| run.found.get(&*it.container).is_none_or(|it| it.is_new()))
    {
        return Err(Error::failed(format!("container `{}` has never run", missing.container))
            .hint("finish the lab with `kindlab up` first"));
    }
    let snapshot = Snapshot {
        format: FORMAT,
        name: name.clone(),
        lab: lab.name().clone(),
        created: format!("{:.0}", jiff::Timestamp::now()),
        id: format!("{}{}", prefix()?, hex::encode(rand::random::<[u8; 4]>())),
        subnets: existing.subnets.into_iter().collect(),
        addresses: existing
            .addresses
            .into_iter()
            .filter(|((_, it), _)| run.found.contains_key(it))
            .map(|((network, container), address)| (network, container, address))
            .collect(),
    };
    let all = |paused: bool| async move {
        let current = engine.containers().await?;
        let due = current
            .iter()
            .filter(|it| it.lab() == &**lab.name() && if paused { it.is_running() } else { it.is_paused() });
        join_all(due.map(|it| engine.set_paused(&it.name, paused)).collect_vec())
            .await
            .into_iter()
            .collect::<Result<()>>()
    };
    let copied = async {
        all(true).await?;
        join_all(run.plan.members.iter().map(|it| copy(engine, &run, &snapshot, it)).collect_vec())
            .await
            .into_iter()
            .collect::<Result<()>>()
    };
    let copied = copied.await;
    let result = crate::retry::briefly(|| all(false)).await.and(copied).and_then(|()| publish(&snapshot, &run.store));
    result.and(sweep(engine).await).map(|_| snapshot)
}

async fn copy(engine: &Engine, run: &Run, snapshot: &Snapshot, member: &Member) -> Result<()> {
    engine.commit(&member.container, &snapshot.image(member)).await?;
    let Some(path) = volume_path(member) else { return Ok(()) };
    engine.create_volume(&snapshot.volume(member)).await?;
    engine
        .copy_volume(
            snapshot.helper(run, member),
            &engine.volume_of(&member.container, path).await?,
            &snapshot.volume(member),
        )
        .await
}

fn publish(snapshot: &Snapshot, store: &Store) -> Result<()> {
    let draft = tempfile::Builder::new()
        .prefix(".draft-")
        .tempdir_in(root()?)
        .context("cannot make the snapshot's directory")?;
    copy_tree(&store.directory, &draft.path().join("lab"))?;
    home::write(
        &draft.path().join("snapshot.json"),
        &serde_json::to_vec_pretty(snapshot).context("cannot describe the snapshot")?,
    )?;
    std::fs::rename(draft.path(), root()?.join(&*snapshot.name)).context("cannot put the snapshot in place")
}

pub(super) fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let files = walkdir::WalkDir::new(from)
        .into_iter()
        .filter_entry(|it| it.file_name() != "logs")
        .filter_ok(|it| it.file_type().is_file());
    for entry in files {
        let entry = entry.with_context(|| format!("cannot read `{}`", from.display()))?;
        let content =
            std::fs::read(entry.path()).with_context(|| format!("cannot read `{}`", entry.path().display()))?;
        home::write(&to.join(entry.path().strip_prefix(from).expect("it was found below")), &content)?;
    }
    Ok(())
}

pub async fn remove(name: &Name, options: &Options) -> Result<Vec<String>> {
    let (_guard, engine) = (guard(options).await?, Engine::connect().await?);
    let directory = root()?.join(&*Snapshot::open(name)?.name);
    // Renamed first, it is either whole or not there.
    let doomed = root()?.join(format!(".draft-{name}"));
    std::fs::rename(&directory, doomed).with_context(|| format!("cannot remove `{}`", directory.display()))?;
    sweep(&engine).await
}

/// The images and volumes that no snapshot names.
pub(super) async fn leftovers(engine: &Engine) -> Result<(Vec<String>, Vec<String>)> {
    let (snapshots, (mut images, mut volumes)) = (list()?, engine.stored(&prefix()?).await?);
    [&mut images, &mut volumes]
        .into_iter()
        .for_each(|names| names.retain(|name| !snapshots.iter().any(|it| name.starts_with(&it.id))));
    Ok((images, volumes))
}

/// Removes what removed and unfinished snapshots left, but for images that a restored lab still runs. The caller holds the guard.
pub(super) async fn sweep(engine: &Engine) -> Result<Vec<String>> {
    for draft in std::fs::read_dir(root()?)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|it| it.file_name().to_string_lossy().starts_with(".draft-"))
    {
        std::fs::remove_dir_all(draft.path()).with_context(|| format!("cannot remove `{}`", draft.path().display()))?;
    }
    let ((images, volumes), mut removed) = (leftovers(engine).await?, Vec::new());
    for image in images {
        removed.extend(engine.remove_image(&image).await?.then(|| format!("image {image}")));
    }
    for volume in volumes {
        removed.extend(engine.remove_volume(&volume).await?.then(|| format!("volume {volume}")));
    }
    Ok(removed)
}
