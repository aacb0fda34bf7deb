//! Restores a snapshot beside the running lab, and gives that up only once the restored one has passed its gates.

use super::{
    Lab, execute, lock, preflight,
    snapshot::{self, Snapshot, copy_tree, volume_path},
    survey::Survey,
    up::create_networks,
};
use crate::{
    engine::{Container, Engine},
    error::{Context, Error, Result},
    home,
    lab::Name,
    plan::{Member, Plan, Purpose},
    steps::{Mode, Options, Report, Run, boot, side},
    store::Store,
};
use futures::future::join_all;
use itertools::Itertools;
use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

/// Endings of containers' names. No name in a lab file can have an underscore.
pub const COPYING: &str = "_copying";
const INCOMING: &str = "_incoming";
const OUTGOING: &str = "_outgoing";

/// While it exists, the containers that it lists are the snapshot's, and the lab's own can be put back.
fn journal(lab: &Name) -> Result<PathBuf> {
    Ok(home::state()?.join("restoring").join(&**lab))
}

async fn each<T, F: Future<Output = Result<()>>>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> F,
) -> Result<()> {
    join_all(items.into_iter().map(work).collect_vec()).await.into_iter().collect()
}

pub async fn restore(name: &Name, options: &Options) -> Result<Report> {
    let snapshot = Snapshot::open(name)?;
    let lab = Lab::from_record(snapshot.record()?)?;
    let (_lock, _guard, began) = (lock(lab.name(), options).await?, snapshot::guard(options).await?, Instant::now());
    let survey = Survey::take(&lab.spec, true).await?;
    let engine = survey.engine.clone().context("the snapshot has no containers")?;
    let result = attempt(&engine, &snapshot, &lab, &survey, options, began).await;
    if result.is_ok() {
        std::fs::remove_dir_all(journal(lab.name())?).context("cannot finish the restore")?;
    }
    repair(&engine, lab.name(), &engine.containers().await?).await?;
    if result.is_err() {
        each(survey.own().filter(|it| it.is_running()), |it| engine.start(&it.name)).await?;
    }
    result.map_err(|error| error.within(format!("cannot restore `{name}`, so the lab is as it was")))
}

async fn attempt(
    engine: &Engine,
    snapshot: &Snapshot,
    lab: &Lab,
    survey: &Survey,
    options: &Options,
    began: Instant,
) -> Result<Report> {
    let mut existing = survey.existing(&lab.spec);
    if let Some((name, _)) =
        snapshot.subnets.iter().find(|(name, subnet)| existing.subnets.get(*name).is_some_and(|it| it != *subnet))
    {
        return Err(Error::failed(format!("network `{name}` has another subnet than in the snapshot"))
            .hint(format!("`kindlab down {}` first", lab.name())));
    }
    existing.subnets.extend(snapshot.subnets.clone());
    existing.addresses = snapshot
        .addresses
        .iter()
        .map(|(network, container, address)| ((network.clone(), container.clone()), *address))
        .collect();
    let mut run = Run::new(Plan::new(&lab.spec, &existing)?, Mode::Resume, options.clone(), began)?;
    run.host = survey.host.clone();
    preflight::machine(&run.plan, survey, options)?;
    create_networks(engine, &run.plan, survey).await?;
    each(&run.plan.members, |it| prepare(engine, &run, snapshot, it)).await?;

    let (journal, store) = (journal(lab.name())?, Store::of(lab.name())?);
    if store.directory.exists() {
        copy_tree(&store.directory, &journal.join("lab"))?;
    }
    let kubeconfigs = store
        .record()?
        .into_iter()
        .flat_map(|it| it.kubeconfigs)
        .chain([crate::cluster::kubeconfig::target(options.kubeconfig.as_deref())])
        .unique()
        .collect();
    home::write(&journal.join("own"), survey.own().map(|it| &it.name).join("\n").as_bytes())?;
    each(survey.own(), async |it| {
        engine.stop(&it.name, Duration::ZERO).await?;
        engine.rename(&it.name, &format!("{}{OUTGOING}", it.name)).await
    })
    .await?;
    copy_tree(&snapshot.store()?, &store.directory)?;
    store.save(&crate::store::Record { kubeconfigs, ..snapshot.record()? })?;
    each(&run.plan.members, async |it| {
        engine.rename(&format!("{}{INCOMING}", it.container), &it.container).await?;
        engine.start(&it.container).await
    })
    .await?;
    run.found = engine
        .containers()
        .await?
        .into_iter()
        .filter(|it| it.lab() == &**lab.name() && !it.name.contains('_'))
        .map(|it| (it.name.clone(), it))
        .collect();
    run.engine = Some(engine.clone());
    execute(run).await
}

async fn prepare(engine: &Engine, run: &Run, snapshot: &Snapshot, member: &Member) -> Result<()> {
    let mut spec = match member.purpose {
        Purpose::Node { cluster, node, .. } => boot::spec(run, member, &run.plan.nodes(cluster)[node])?,
        _ => side::describe(run, member)?.0,
    };
    let image = snapshot.image(member);
    // What the container was made with is in its image, and may be more than the record shows.
    let labels = engine
        .image(&image)
        .await?
        .and_then(|it| it.config?.labels)
        .with_context(|| format!("the engine no longer has image `{image}`"))?;
    spec.body["Labels"] = serde_json::json!(labels);
    (spec.name, spec.body["Image"]) = (format!("{}{INCOMING}", member.container), image.to_string().into());
    engine.create(&spec).await?;
    let Some(path) = volume_path(member) else { return Ok(()) };
    // Naming a volume that is gone would make an empty one.
    let volume = snapshot.volume(member);
    engine
        .stored(&volume)
        .await?
        .1
        .iter()
        .find(|it| **it == volume)
        .with_context(|| format!("the engine no longer has volume `{volume}`"))?;
    engine.copy_volume(snapshot.helper(run, member), &volume, &engine.volume_of(&spec.name, path).await?).await
}

/// Undoes a restore that did not finish, and clears what one that did has left. Says whether there was anything to do.
pub async fn repair(engine: &Engine, lab: &Name, containers: &[Container]) -> Result<bool> {
    let (own, journal) =
        (containers.iter().filter(|it| it.lab() == &**lab).map(|it| it.name.as_str()).collect_vec(), journal(lab)?);
    let Ok(listed) = std::fs::read_to_string(journal.join("own")) else {
        let temporary = own.iter().filter(|it| it.contains('_')).collect_vec();
        let _ = std::fs::remove_dir_all(&journal);
        return each(&temporary, |it| engine.remove(it)).await.map(|()| !temporary.is_empty());
    };
    // A container that is listed and has not been moved aside is still the lab's own.
    let is_original = |name: &str| {
        name.ends_with(OUTGOING)
            || (listed.lines().contains(name) && !own.contains(&format!("{name}{OUTGOING}").as_str()))
    };
    each(own.iter().filter(|it| !is_original(it)), |it| engine.remove(it)).await?;
    each(own.iter().filter_map(|it| Some((it, it.strip_suffix(OUTGOING)?))), |(aside, name)| {
        engine.rename(aside, name)
    })
    .await?;
    let store = Store::of(lab)?;
    if journal.join("lab").exists() {
        copy_tree(&journal.join("lab"), &store.directory)?;
    }
    std::fs::remove_dir_all(journal).context("cannot finish undoing a restore").map(|()| true)
}

/// For `down`: there is then nothing left to put back.
pub fn forget(lab: &Name) -> Result<()> {
    let _ = std::fs::remove_dir_all(journal(lab)?);
    Ok(())
}
