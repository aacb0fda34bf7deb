//! Calico and MetalLB: upstream's pinned manifests, our edits to them, and their own objects.

pub mod calico;
pub mod edit;
pub mod metallb;

use crate::{download::Download, error::Result, image::Image, json::Json, lab::cluster::Cluster, object::Object};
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
    pub async fn objects(self, cluster: &Cluster) -> Result<Vec<Object>> {
        let Some(download) = (self.manifest)(cluster) else { return Ok(Vec::new()) };
        let mut objects = download.objects().await?;
        (self.adapt)(cluster, &mut objects);
        Ok(objects)
    }
}

pub const ALL: [Addon; 2] = [calico::ADDON, metallb::ADDON];

pub fn images(objects: &[Object]) -> Vec<Image> {
    let pods = objects.iter().filter(|it| it.is_workload()).map(|it| &it.value["spec"]["template"]["spec"]);
    let containers = pods.flat_map(|pod| pod["initContainers"].items().iter().chain(pod["containers"].items()));
    containers.filter_map(|it| it["image"].text().parse().ok()).unique().collect()
}
