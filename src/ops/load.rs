//! `load`: images from the engine or from archives, into a lab's nodes.

use super::Lab;
use crate::{
    cluster::{
        apply::{Action, Change},
        vigil::Vigil,
    },
    engine::Engine,
    error::{Context, Error, ErrorKind, Result, suggest},
    image::Image,
    lab::Name,
    steps::{
        Options,
        load::{self, Store},
    },
};
use futures::StreamExt;
use itertools::Itertools;
use std::path::Path;

/// A source is an archive's path, or else an image. Without `only`, every node gets it.
pub async fn load(lab: &Lab, sources: &[String], only: &[Name], options: &Options) -> Result<Vec<Change>> {
    let all = lab.spec.own_clusters().flat_map(|(_, it)| it.named_nodes()).map(|(name, _)| name).collect_vec();
    if let Some(unknown) = only.iter().find(|it| !all.contains(it)) {
        return Err(Error::input(format!("no node is named `{unknown}`")).hint(suggest(unknown, &all)));
    }
    let nodes = if only.is_empty() { &all } else { only }.iter().map(Name::to_string).collect_vec();
    nodes.first().with_context(|| format!("lab `{}` has no node that kindlab made", lab.name()))?;
    let is_archive = |it: &&String| Path::new(it).is_file() || it.starts_with(['.', '/']) || it.ends_with(".tar");
    let (archives, images): (Vec<_>, Vec<_>) = sources.iter().partition(is_archive);
    let images: Vec<Image> = images.iter().map(|it| it.parse().map_err(Error::input)).try_collect()?;
    if let Some(image) = images.iter().find(|it| it.digest.is_some()) {
        return Err(Error::input(format!("`{image}` loses its digest on the way from the engine to a node"))
            .hint("name it by tag"));
    }
    let engine = Engine::connect().await?;
    let work = async |vigil: &Vigil| {
        let stores = Store::all(&engine, &nodes).await?;
        let mut changes =
            load::load(&engine, async { Ok(&stores) }, &images, &Default::default(), vigil).await?.changes;
        for path in &archives {
            let goal = || format!("cannot read `{path}`");
            let file =
                tokio::fs::File::open(path).await.with_context(goal).map_err(|it| it.of_kind(ErrorKind::Input))?;
            // An archive from Docker's containerd store names platforms that it has no layers for.
            load::import(
                &engine,
                &stores.iter().collect_vec(),
                tokio_util::io::ReaderStream::with_capacity(file, 1 << 18).map(|it| it.with_context(goal)),
                false,
            )
            .await?;
            changes.extend(
                nodes
                    .iter()
                    .map(|node| Change { object: format!("archive {path} in {node}"), action: Action::Created }),
            );
        }
        Ok(changes)
    };
    super::watched("load", options, async |vigil| vigil.retry(|| work(vigil)).await).await
}
