//! Copies of containers' file systems and volumes, kept in the engine.

use super::{Engine, Spec, request, unless};
use crate::{
    error::{Context, Result},
    image::Image,
};
use bollard::query_parameters::{
    CommitContainerOptions, ListImagesOptions, ListVolumesOptions, RemoveImageOptions, RemoveVolumeOptions,
    RenameContainerOptions, WaitContainerOptions,
};
use futures::StreamExt;
use serde_json::json;
use std::collections::HashMap;

impl Engine {
    pub async fn commit(&self, container: &str, image: &Image) -> Result<()> {
        let options = CommitContainerOptions {
            container: Some(container.into()),
            repo: Some(image.repository.clone()),
            tag: image.tag.clone(),
            pause: false,
            ..Default::default()
        };
        self.docker
            .commit_container(options, bollard::models::ContainerConfig::default())
            .await
            .map(drop)
            .with_context(|| format!("cannot copy container `{container}`"))
    }

    pub async fn rename(&self, container: &str, name: &str) -> Result<()> {
        self.docker
            .rename_container(container, RenameContainerOptions { name: name.into() })
            .await
            .with_context(|| format!("cannot rename container `{container}`"))
    }

    pub async fn create_volume(&self, name: &str) -> Result<()> {
        let body: bollard::models::VolumeCreateRequest = request(json!({"Name": name}))?;
        self.docker.create_volume(body).await.map(drop).with_context(|| format!("cannot create volume `{name}`"))
    }

    /// The volume at a path in a container.
    pub async fn volume_of(&self, container: &str, path: &str) -> Result<String> {
        let mounts = self.inspect(container).await?.unwrap_or_default()["Mounts"].take();
        let found = crate::json::Json::items(&mounts)
            .iter()
            .find(|it| it["Destination"] == path)
            .and_then(|it| it["Name"].as_str());
        found.map(String::from).with_context(|| format!("container `{container}` has no volume at `{path}`"))
    }

    /// Makes one volume a copy of another, in a container made from `helper`.
    ///
    /// The engine's own archives would lose overlayfs's `trusted.*` attributes, and reading those takes SYS_ADMIN.
    pub async fn copy_volume(&self, mut helper: Spec, from: &str, to: &str) -> Result<()> {
        let script = "find /kindlab-to -mindepth 1 -maxdepth 1 -exec rm -rf {} + && cp -a /kindlab-from/. /kindlab-to/ && sync -f /kindlab-to";
        let settings = json!({"Binds": [format!("{from}:/kindlab-from"), format!("{to}:/kindlab-to")], "CapAdd": ["SYS_ADMIN"], "RestartPolicy": null});
        json_patch::merge(&mut helper.body, &json!({"Entrypoint": ["sh", "-c", script], "HostConfig": settings}));
        self.remove(&helper.name).await?;
        self.create(&helper).await?;
        self.start(&helper.name).await?;
        let ended = self.docker.wait_container(&helper.name, None::<WaitContainerOptions>).next().await;
        let result = match ended {
            Some(Ok(_)) => Ok(()),
            _ => Err(self.post_mortem(&helper.name).await.within(format!("cannot copy volume `{from}`"))),
        };
        self.remove(&helper.name).await.and(result)
    }

    /// The images and the volumes whose names start with `prefix`.
    pub async fn stored(&self, prefix: &str) -> Result<(Vec<String>, Vec<String>)> {
        let filters = |key: &str, value: String| Some(HashMap::from([(key.to_owned(), vec![value])]));
        let images = self.docker.list_images(Some(ListImagesOptions {
            filters: filters("reference", format!("{prefix}*")),
            ..Default::default()
        }));
        let volumes = self.docker.list_volumes(Some(ListVolumesOptions { filters: filters("name", prefix.into()) }));
        let (images, volumes) = tokio::try_join!(images, volumes).context("cannot list images and volumes")?;
        // Podman puts `localhost/` before a name without a registry.
        let images = images
            .into_iter()
            .flat_map(|it| it.repo_tags)
            .map(|it| it.trim_start_matches("localhost/").to_owned())
            .filter(|it| it.starts_with(prefix));
        Ok((
            images.collect(),
            volumes.volumes.into_iter().flatten().map(|it| it.name).filter(|it| it.starts_with(prefix)).collect(),
        ))
    }

    /// Says whether it went. One that a container uses stays.
    pub async fn remove_image(&self, name: &str) -> Result<bool> {
        let removed = unless(&[404, 409], self.docker.remove_image(name, None::<RemoveImageOptions>, None).await);
        removed.map(|it| it.is_some()).with_context(|| format!("cannot remove image `{name}`"))
    }

    /// Says whether it went. One that a container uses stays.
    pub async fn remove_volume(&self, name: &str) -> Result<bool> {
        let removed = unless(&[404, 409], self.docker.remove_volume(name, None::<RemoveVolumeOptions>).await);
        removed.map(|it| it.is_some()).with_context(|| format!("cannot remove volume `{name}`"))
    }
}
