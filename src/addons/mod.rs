//! Add-ons: upstream's pinned manifests, our edits to them, and their own objects.

pub mod calico;
pub mod edit;
pub mod metallb;
mod metrics_server;

use crate::{
    download::Download,
    error::Result,
    image::Image,
    json::Json,
    lab::{Name, cluster::Cluster},
    object::Object,
    supply::Supply,
};
use itertools::Itertools;

/// An add-on of one cluster.
#[derive(Clone, Copy)]
pub struct Addon {
    pub name: &'static str,
    /// Its manifest, if the cluster has the add-on.
    pub manifest: fn(&Cluster) -> Option<Download>,
    /// Fits the manifest's objects to the cluster.
    pub adapt: fn(&Cluster, &mut Vec<Object>),
}

impl Addon {
    /// Its manifest's objects, fitted to the cluster. None if the cluster does not have it.
    pub async fn objects(self, cluster: &Cluster, supply: &Supply) -> Result<Vec<Object>> {
        let Some(download) = (self.manifest)(cluster) else { return Ok(Vec::new()) };
        let mut objects = download.objects(supply).await?;
        (self.adapt)(cluster, &mut objects);
        Ok(objects)
    }
}

pub const ALL: [Addon; 3] = [calico::ADDON, metallb::ADDON, metrics_server::ADDON];

/// The add-ons that have no field of their own, and so go into a cluster's `addons`.
pub fn listable() -> impl Iterator<Item = &'static str> + Clone {
    let is_listable = |addon: &Addon| {
        (addon.manifest)(&Cluster { addons: vec![Name::derived(addon.name)], ..Cluster::default() }).is_some()
    };
    ALL.into_iter().filter(is_listable).map(|it| it.name)
}

pub fn images(objects: &[Object]) -> Vec<Image> {
    let pods = objects.iter().filter(|it| it.is_workload()).map(|it| &it.value["spec"]["template"]["spec"]);
    let containers = pods.flat_map(|pod| pod["initContainers"].items().iter().chain(pod["containers"].items()));
    containers.filter_map(|it| it["image"].text().parse().ok()).unique().collect()
}
