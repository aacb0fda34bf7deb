//! A lab for one test or one command.

use super::{Lab, down};
use crate::{
    cluster::kubeconfig,
    error::{Context, Error, Result},
    lab::{Input, Overrides},
    steps::{Options, Report},
    store::Store,
};
use std::ops::Deref;

/// A lab with a unique name that is removed when it is dropped, after a panic too. It leaves your kubeconfig alone.
///
/// ```no_run
/// # async fn test() -> Result<(), Box<dyn std::error::Error>> {
/// use k8s_openapi::api::core::v1::Node;
///
/// let lab = kindlab::TemporaryLab::up(kindlab::Input::file("lab.yaml")?).await?;
/// let nodes = kube::Api::<Node>::all(lab.client(None).await?);
/// assert_eq!(nodes.list(&Default::default()).await?.items.len(), 3);
/// # Ok(()) }
/// ```
pub struct TemporaryLab {
    lab: Lab,
    options: Options,
}

impl TemporaryLab {
    /// Brings the lab up. One that fails is removed.
    pub async fn up(input: Input) -> Result<Self> {
        let lab = Self::new(input, Overrides::default(), &Options::default())?;
        lab.bring_up().await.map(|_| lab)
    }

    /// Creates nothing yet. A name in `overrides` starts the unique one.
    pub fn new(input: Input, mut overrides: Overrides, options: &Options) -> Result<Self> {
        let stem = overrides.name.take().map_or_else(|| input.lab_name(), Ok)?;
        let name = format!("{stem}-{}", hex::encode(rand::random::<[u8; 4]>()));
        overrides.name = Some(name.parse().map_err(Error::input)?);
        Ok(Self { lab: Lab::load(input, overrides)?, options: Options { is_private: true, ..options.clone() } })
    }

    /// [`Lab::up`], with the options that [`Self::new`] was given.
    pub async fn bring_up(&self) -> Result<Report> {
        self.lab.up(&self.options).await
    }

    /// The value of `KUBECONFIG` for a program that is to use the lab. Its first cluster is the current one.
    pub fn kubeconfig_variable(&self) -> Result<std::ffi::OsString> {
        let (store, clusters) = (Store::of(self.name())?, &self.spec.clusters);
        let own = clusters.iter().map(|it| store.kubeconfig(it.name()));
        let has_contexts = clusters.iter().any(|it| it.context.is_some());
        let users = kubeconfig::candidates(self.options.kubeconfig.as_deref()).into_iter().filter(|_| has_contexts);
        // An empty value would mean the user's current context.
        let none = clusters.is_empty().then(|| store.directory.join("no-cluster"));
        std::env::join_paths(own.chain(users).chain(none)).context("a kubeconfig's path holds a separator")
    }
}

impl Deref for TemporaryLab {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Drop for TemporaryLab {
    fn drop(&mut self) {
        if !Store::of(self.name()).is_ok_and(|it| it.directory.exists()) {
            return;
        }
        if let Err(error) = crate::process::finish_now(|| down(self.name(), &self.options)) {
            tracing::error!(%error, "a temporary lab is left");
            self.options.note(&format!("lab `{0}` is left, for `kindlab down {0}`: {error}", self.name()));
        }
    }
}
