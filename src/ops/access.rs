//! Kubeconfigs and clients for a lab's clusters.

use super::Lab;
use crate::{
    cluster::{Api, kubeconfig},
    engine::Engine,
    error::{Context, Error, Result, suggest},
    lab::{self, Name, cluster::Cluster},
    node::{self, credentials},
    steps,
};
use std::{net::SocketAddr, path::Path};

impl Lab {
    pub(super) fn cluster(&self, name: Option<&Name>) -> Result<&Cluster> {
        let names = || self.spec.clusters.iter().map(|it| it.name());
        match (name, self.spec.clusters.as_slice()) {
            (None, [only]) => Ok(only),
            (None, _) => Err(Error::input(format!("lab `{}` has {} clusters", self.name(), names().count()))
                .hint(format!("name one with `--cluster`: {}", crate::error::quoted(names())))),
            (Some(name), all) => all
                .iter()
                .find(|it| it.name() == name)
                .ok_or_else(|| Error::input(format!("no cluster is named `{name}`")).hint(suggest(name, names()))),
        }
    }

    /// A kubeconfig for one of the lab's clusters. With `internal`, for use from the lab's network.
    pub async fn kubeconfig(&self, cluster: Option<&Name>, internal: bool) -> Result<String> {
        let (cluster, engine) = (self.cluster(cluster)?, Engine::connect().await?);
        let first =
            cluster.named_nodes().find(|(_, it)| it.role == lab::cluster::Role::ControlPlane).map(|(name, _)| name);
        let first = first.with_context(|| {
            format!("cluster `{}` is context `{}` of your own kubeconfig", cluster.name(), cluster.kube_context())
        })?;
        let text = engine
            .download(&first, credentials::ADMIN)
            .await?
            .remove(credentials::ADMIN)
            .with_context(|| format!("cluster `{}` does not exist", cluster.name()))?;
        let config = match internal {
            true => kubeconfig::exported(&text, &cluster.kube_context(), self.name(), None)?,
            false => {
                steps::api::for_host(&engine, self.name(), cluster.kind_name(), &node::endpoint_name(cluster), &text)
                    .await?
            }
        };
        Ok(crate::yaml::to_string(&config))
    }

    /// Writes each cluster's kubeconfig into a directory, for use from the lab's pods and from a Linux host.
    pub(crate) async fn write_kubeconfigs(&self, directory: &Path) -> Result<()> {
        let (_, plan) = self.running().await?;
        for (index, cluster) in plan.lab.own_clusters() {
            let mut config =
                crate::yaml::values("kubeconfig", &self.kubeconfig(Some(cluster.name()), true).await?)?.remove(0);
            // Pods cannot resolve a container's name, and the certificate may not have a balancer's address.
            let endpoint = plan.named(&node::endpoint_name(cluster))?;
            let address = endpoint.attachments[0]
                .like(plan.nodes(index)[0].addresses[0])
                .context("the endpoint has no address")?;
            let server = format!("https://{}", SocketAddr::new(address, node::API_PORT));
            json_patch::merge(
                &mut config["clusters"][0]["cluster"],
                &serde_json::json!({"server": server, "tls-server-name": "kubernetes"}),
            );
            crate::home::write(&directory.join(&**cluster.name()), crate::yaml::to_string(&config).as_bytes())?;
        }
        Ok(())
    }

    /// A client with all rights for one of the lab's clusters, or for its only one.
    pub async fn client(&self, cluster: Option<&Name>) -> Result<kube::Client> {
        Ok(self.api(cluster).await?.client)
    }

    pub(super) async fn api(&self, cluster: Option<&Name>) -> Result<Api> {
        let settings = self.cluster(cluster)?;
        let config = match &settings.context {
            Some(_) => kubeconfig::load(None)?,
            None => kube::config::Kubeconfig::from_yaml(&self.kubeconfig(cluster, false).await?)
                .context("cannot read the kubeconfig")?,
        };
        Api::connect(config, Some(&settings.kube_context())).await
    }
}
