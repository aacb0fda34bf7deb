//! Images, once per machine: pulled into the engine, then streamed to all nodes at once.

use super::{Cx, Milestone, Outcome, Scope, Step, addon, pull, titled};
use crate::{
    addons,
    cluster::{apply::Action, vigil::Vigil},
    engine::Engine,
    error::{Context, Result},
    image::Image,
    json::Json,
    node::containerd,
    plan::Plan,
    supply::Supply,
};
use bytes::Bytes;
use futures::{
    SinkExt, Stream, TryStreamExt,
    channel::mpsc,
    future::{join_all, try_join_all},
};
use itertools::Itertools;
use serde_json::Value;

/// Docker's containerd store names an image by its manifest, and a node by its configuration. A line here pairs the two.
const PAIRS: &str = "/var/lib/kindlab-images";
const SEPARATOR: &str = "=== kindlab ===";

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (cluster, settings) in plan.lab.own_clusters() {
        let used = addons::ALL
            .iter()
            .enumerate()
            .filter(|(_, it)| (it.manifest)(settings).is_some())
            .map(|(index, it)| (it.name, Some(index)));
        for (group, addon) in used.chain((!plan.lab.images.is_empty()).then_some(("the lab", None))) {
            let pulled = titled(plan, cluster, &format!("pull images for {group}"));
            steps.push(Step::new(Scope::Machine, pulled.clone(), move |cx| pull_group(cx, cluster, addon)));
            let step =
                Step::new(Scope::Machine, titled(plan, cluster, &format!("load images for {group}")), move |cx| {
                    load_group(cx, cluster, addon)
                });
            let booted = settings.named_nodes().map(|(name, _)| Milestone::Started(name));
            steps.push(
                step.needs(booted.chain([Milestone::Done(pulled)])).reaches(Milestone::ImagesLoaded(cluster, group)),
            );
        }
    }
}

async fn images(cx: &Cx, cluster: usize, addon: Option<usize>) -> Result<Vec<Image>> {
    match addon {
        // The nodes keep the images that they had.
        _ if cx.mode == super::Mode::Resume => Ok(Vec::new()),
        Some(addon) => Ok(addons::images(addon::manifest(cx, cluster, addon).await?)),
        None => Ok(cx.plan.lab.images.clone()),
    }
}

async fn pull_group(cx: Cx, cluster: usize, addon: Option<usize>) -> Result<Outcome> {
    let (engine, images) = (cx.engine()?, images(&cx, cluster, addon).await?);
    Ok(try_join_all(images.iter().map(|it| pull::ensure(engine, it, &cx.plan.lab.supply, &cx.vigil)).collect_vec())
        .await?
        .into_iter()
        .map(|it| it.1)
        .collect())
}

async fn load_group(cx: Cx, cluster: usize, addon: Option<usize>) -> Result<Outcome> {
    let nodes = cx.plan.cluster(cluster).named_nodes().map(|(name, _)| name.to_string()).collect_vec();
    let engine = cx.engine()?;
    let stores = cx.clusters[cluster].stores.get_or_try_init(|| Store::all(engine, &nodes));
    load(engine, stores, &images(&cx, cluster, addon).await?, &cx.plan.lab.supply, &cx.vigil).await
}

/// What a node has, and how to add to it.
pub struct Store {
    node: String,
    snapshotter: String,
    images: Value,
    pairs: String,
}

impl Store {
    pub async fn all(engine: &Engine, nodes: &[String]) -> Result<Vec<Self>> {
        try_join_all(nodes.iter().map(|it| Self::of(engine, it)).collect_vec()).await
    }

    async fn of(engine: &Engine, node: &str) -> Result<Self> {
        let script = format!(
            "containerd config dump && echo {SEPARATOR} && crictl images --output json && echo {SEPARATOR} && {{ cat {PAIRS} 2>/dev/null || :; }}"
        );
        let text =
            engine.run(node, &["sh", "-c", &script]).await?.checked(&format!("listing the images of `{node}`"))?.text();
        let (dump, images, pairs) =
            text.split(SEPARATOR).collect_tuple().context("a node's list of images is incomplete")?;
        let images = serde_json::from_str(images).context("crictl's answer is not JSON")?;
        Ok(Self { node: node.into(), snapshotter: containerd::snapshotter(dump)?, images, pairs: pairs.into() })
    }

    fn id(&self, image: &Image) -> Option<&str> {
        let name = Value::from(image.full_name());
        self.images["images"].items().iter().find(|it| it["repoTags"].items().contains(&name)).map(|it| it["id"].text())
    }

    fn has(&self, image: &Image, engine_id: &str) -> bool {
        self.id(image).is_some_and(|id| id == engine_id || self.pairs.contains(&format!("{engine_id} {id}")))
    }
}

/// Loads images into the nodes that lack them, or that have another image of the same name.
pub async fn load(
    engine: &Engine,
    stores: impl Future<Output = Result<&Vec<Store>>>,
    images: &[Image],
    supply: &Supply,
    vigil: &Vigil,
) -> Result<Outcome> {
    if images.is_empty() {
        return Ok(Outcome::default());
    }
    let present = try_join_all(images.iter().map(|it| pull::ensure(engine, it, supply, vigil)).collect_vec());
    let (present, stores) = tokio::try_join!(present, stores)?;
    let (present, pulled): (Vec<_>, Vec<_>) = present.into_iter().unzip();
    let ids = present.iter().map(|it| it.id.as_deref().unwrap_or_default()).collect_vec();
    let lacks = |store: &Store, index: usize| !store.has(&images[index], ids[index]);
    let needed = (0..images.len()).filter(|index| stores.iter().any(|it| lacks(it, *index))).collect_vec();
    let takers = stores.iter().filter(|store| needed.iter().any(|it| lacks(store, *it))).collect_vec();
    let is_partial = !needed.is_empty() && engine.exports_are_partial().await?;
    for batch in
        needed.iter().copied().into_group_map_by(|it| (&present[*it].os, &present[*it].architecture)).into_values()
    {
        let alike = batch.iter().map(|it| images[*it].clone()).collect_vec();
        import(engine, &takers, engine.export(&alike, &present[batch[0]]), !is_partial).await?;
    }
    let wanted = needed.iter().map(|it| (&images[*it], ids[*it])).collect_vec();
    try_join_all(takers.iter().map(|it| confirm(engine, &it.node, &wanted)).collect_vec()).await?;
    let loaded = takers.iter().cartesian_product(&needed).filter(|(store, it)| lacks(store, **it));
    Ok(pulled
        .into_iter()
        .chain(
            loaded.map(|(store, it)| Outcome::did(Action::Created, format!("image {} in {}", images[*it], store.node))),
        )
        .collect())
}

/// Checks that a node now has each image under the name that pods will ask for, and notes IDs that differ from the engine's.
async fn confirm(engine: &Engine, node: &str, images: &[(&Image, &str)]) -> Result<()> {
    let store = Store::of(engine, node).await?;
    for (image, engine_id) in images.iter().filter(|(image, id)| store.id(image) != Some(id)).collect_vec() {
        // Podman exports an image that was built here under a name of its own.
        let alias = Image { repository: format!("localhost/{}", image.repository), ..(*image).clone() };
        let (name, id) = match store.id(&alias) {
            Some(id) => (alias.full_name(), id),
            None => (
                image.full_name(),
                store.id(image).with_context(|| format!("`{node}` does not list `{image}` after loading it"))?,
            ),
        };
        let script = format!(
            r#"{{ [ "$0" = "$1" ] || ctr --namespace=k8s.io images tag --force "$0" "$1"; }} && echo "$2" >>{PAIRS}"#
        );
        engine
            .run(node, &["sh", "-c", &script, &name, &image.full_name(), &format!("{engine_id} {id}")])
            .await?
            .checked("naming an image")?;
    }
    Ok(())
}

/// Sends one archive to all the nodes at once. The slowest sets the pace, so only a few chunks are ever in memory.
pub async fn import(
    engine: &Engine,
    stores: &[&Store],
    archive: impl Stream<Item = Result<Bytes>>,
    all_platforms: bool,
) -> Result<()> {
    let (mut senders, receivers): (Vec<_>, Vec<_>) = stores.iter().map(|_| mpsc::channel::<Bytes>(4)).unzip();
    let one = async |store: &Store, chunks| {
        let snapshotter = format!("--snapshotter={}", store.snapshotter);
        let command = [
            "ctr",
            "--namespace=k8s.io",
            "images",
            "import",
            if all_platforms { "--all-platforms" } else { "--all-platforms=false" },
            "--digests",
            &snapshotter,
            "-",
        ];
        engine.feed(&store.node, &command, chunks).await?.checked(&format!("`ctr images import` in `{}`", store.node))
    };
    let distribute = async move {
        let mut archive = std::pin::pin!(archive);
        while let Some(chunk) = archive.try_next().await? {
            // A node that has stopped reading reports why by itself.
            join_all(senders.iter_mut().map(|it| it.feed(chunk.clone())).collect_vec()).await;
        }
        Ok(())
    };
    tokio::try_join!(
        distribute,
        try_join_all(stores.iter().zip(receivers).map(|(store, chunks)| one(store, chunks)).collect_vec())
    )
    .map(drop)
}
