//! Images.

use super::{Engine, unless};
use crate::{
    error::{Context, Error, Result},
    image::Image,
};
use bollard::{
    auth::DockerCredentials,
    models::ImageInspect,
    query_parameters::{CreateImageOptions, ExportImagesOptions, InspectImageOptions, TagImageOptions},
};
use bytes::Bytes;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures::{Stream, StreamExt, TryStreamExt};
use serde_json::json;
use std::{collections::HashMap, time::Duration};

impl Engine {
    pub async fn image(&self, image: &Image) -> Result<Option<ImageInspect>> {
        unless(&[404], self.docker.inspect_image(&image.to_string(), None::<InspectImageOptions>).await)
            .with_context(|| format!("cannot inspect image `{image}`"))
    }

    /// `progress` gets the bytes downloaded, and the total known so far.
    pub async fn pull(&self, image: &Image, progress: impl Fn(u64, u64)) -> Result<()> {
        let (credentials, trouble) =
            credentials(image.registry()).await.map_or_else(|error| (None, Some(error)), |it| (it, None));
        // An empty tag would pull every tag.
        let tag = image.digest.as_ref().map_or(image.tag_or_latest().into(), ToString::to_string);
        let options =
            CreateImageOptions { from_image: Some(image.repository.clone()), tag: Some(tag), ..Default::default() };
        let mut layers = HashMap::new();
        let pulled = self.docker.create_image(Some(options), None, credentials).try_for_each(|event| {
            if let (Some(layer), Some(detail), Some("Downloading")) =
                (event.id, event.progress_detail, event.status.as_deref())
            {
                layers.insert(layer, (detail.current.unwrap_or(0) as u64, detail.total.unwrap_or(0) as u64));
                progress(layers.values().map(|it| it.0).sum(), layers.values().map(|it| it.1).sum());
            }
            std::future::ready(Ok(()))
        });
        pulled.await.with_context(|| format!("cannot pull image `{image}`")).map_err(|error| {
            let error = trouble.map_or(error.clone(), |it| error.detail(format!("pulled without credentials: {it}")));
            let text = error.to_string().to_lowercase();
            match text {
                _ if text.contains("toomanyrequests") || text.contains("rate limit") => {
                    error.hint(format!("the registry limits pulls: `docker login {}`, or wait", image.registry()))
                }
                _ if text.contains("denied") || text.contains("auth") => {
                    error.hint(format!("check the name, and `docker login {}`", image.registry()))
                }
                _ => error.hint("check the name and the network, or put the image into the engine with `docker load`"),
            }
        })
    }

    pub async fn is_published(&self, image: &Image) -> Result<bool> {
        let credentials = credentials(image.registry()).await.ok().flatten();
        let found = unless(&[401, 403, 404], self.docker.inspect_registry_image(&image.to_string(), credentials).await);
        found.map(|it| it.is_some()).with_context(|| format!("cannot ask the registry for `{image}`"))
    }

    pub async fn tag(&self, image: &Image, name: &Image) -> Result<()> {
        let options = TagImageOptions { repo: Some(name.repository.clone()), tag: Some(name.tag_or_latest().into()) };
        let source = Image { tag: None, ..image.clone() }.to_string();
        self.docker.tag_image(&source, Some(options)).await.with_context(|| format!("cannot name image `{name}`"))
    }

    /// Whether an export names platforms whose layers it lacks, as Docker's containerd store does until it can export just one.
    pub async fn exports_are_partial(&self) -> Result<bool> {
        if !((1, 43)..(1, 48)).contains(&self.api_version()) {
            return Ok(false);
        }
        let status = self.docker.info().await.context("cannot ask the engine about itself")?.driver_status;
        Ok(status.into_iter().flatten().flatten().any(|it| it.contains("io.containerd.snapshotter")))
    }

    /// One archive of images of one platform. Docker's containerd store would otherwise name platforms whose layers it lacks.
    pub fn export(&self, images: &[Image], like: &ImageInspect) -> impl Stream<Item = Result<Bytes>> {
        let names: Vec<_> = images.iter().map(|it| format!("{}:{}", it.repository, it.tag_or_latest())).collect();
        let one_platform = like.descriptor.is_some() && self.api_version() >= (1, 48);
        let platform =
            one_platform.then(|| vec![json!({"os": like.os, "architecture": like.architecture}).to_string()]);
        let options = ExportImagesOptions { names: None, platform };
        self.docker
            .export_images(&names.iter().map(String::as_str).collect::<Vec<_>>(), Some(options))
            .map(|it| it.context("cannot export images from the engine"))
    }
}

async fn credentials(registry: &str) -> Result<Option<DockerCredentials>> {
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry }.to_owned();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let serveraddress = Some(server.clone());
    // A helper can hang on a locked keychain. A plain thread does not hold up the exit as a blocking task would.
    std::thread::spawn(move || {
        sender.send(
            docker_credential::get_credential(&server)
                .or_else(|error| docker_credential::get_podman_credential(&server).map_err(|_| error)),
        )
    });
    match tokio::time::timeout(Duration::from_secs(15), receiver)
        .await
        .ok()
        .and_then(Result::ok)
        .context("the credential helper did not answer")?
    {
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(Some(DockerCredentials { identitytoken: Some(token), serveraddress, ..Default::default() }))
        }
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(Some(DockerCredentials {
            username: Some(user),
            password: Some(password),
            serveraddress,
            ..Default::default()
        })),
        Err(
            CredentialRetrievalError::NoCredentialConfigured
            | CredentialRetrievalError::ConfigNotFound
            | CredentialRetrievalError::ConfigReadError,
        ) => Ok(None),
        Err(error) => Err(Error::from_source(error)),
    }
}
