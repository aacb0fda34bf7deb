//! The container engine, through bollard: networks, containers and images.

mod containers;
mod exec;
mod host;
mod images;
mod networks;
mod spec;
mod storage;

pub use containers::Container;
pub use exec::{Attached, Lines};
pub use host::Host;
pub use networks::Network;
pub use spec::{Listener, Spec};

use crate::error::{Context, Error, Result};
use bollard::{Docker, errors::Error::DockerResponseServerError};
use std::time::Duration;

/// Marks all that kindlab makes, with the lab's name. Nothing without it is ever changed or removed.
pub const LAB_LABEL: &str = "io.kindlab.lab";

#[derive(Clone)]
pub struct Engine {
    docker: Docker,
    pub address: String,
}

impl Engine {
    pub async fn connect() -> Result<Self> {
        crate::tls::install_crypto();
        let default = if cfg!(windows) { "npipe:////./pipe/docker_engine" } else { "unix:///var/run/docker.sock" };
        let mut address = bollard::context::resolve_host(default).context("cannot read the Docker context")?;
        let provider = std::env::var("KIND_EXPERIMENTAL_PROVIDER").unwrap_or_default();
        if !["", "docker", "podman"].contains(&provider.as_str()) {
            return Err(Error::input(format!("KIND_EXPERIMENTAL_PROVIDER is `{provider}`, which has no Docker API"))
                .hint("use `docker` or `podman`"));
        }
        let exists = |address: &str| std::path::Path::new(address.trim_start_matches("unix://")).exists();
        if address == default && (provider == "podman" || (provider.is_empty() && !exists(default))) {
            let sockets = std::env::var("XDG_RUNTIME_DIR")
                .into_iter()
                .chain(["/run".into()])
                .map(|it| format!("unix://{it}/podman/podman.sock"));
            address = sockets.into_iter().find(|it| exists(it)).unwrap_or(address);
        }
        let attempt = || async {
            Docker::connect_with_host(&address)
                .map_err(Error::from_source)?
                .negotiate_version()
                .await
                .map_err(Error::from_source)
        };
        match crate::retry::briefly(attempt).await {
            Ok(docker) => Ok(Self { docker: docker.with_timeout(Duration::from_secs(600)), address }),
            Err(error) if error.to_string().contains("ermission denied") => Err(error
                .within(format!("cannot use the container engine at `{address}`"))
                .hint("join its group: `sudo usermod -aG docker $USER`, then log in again")),
            Err(error) => Err(error
                .within(format!("no container engine answers at `{address}`"))
                .hint("start Docker or Podman's socket, or point DOCKER_HOST at an engine")
                .hint("`kindlab rehearse` checks a lab without one")),
        }
    }

    pub fn api_version(&self) -> (usize, usize) {
        (self.docker.client_version().major_version, self.docker.client_version().minor_version)
    }

    /// Whether the engine's ports and paths are this machine's.
    pub fn is_local(&self) -> bool {
        self.address.starts_with("unix://") || self.address.starts_with("npipe://")
    }
}

/// None if the engine answered with one of these status codes.
fn unless<T>(codes: &[u16], result: Result<T, bollard::errors::Error>) -> Result<Option<T>, bollard::errors::Error> {
    match result {
        Err(DockerResponseServerError { status_code, .. }) if codes.contains(&status_code) => Ok(None),
        result => result.map(Some),
    }
}

/// One of bollard's request types from the JSON that the Engine API documents.
fn request<T: serde::de::DeserializeOwned>(body: serde_json::Value) -> Result<T> {
    serde_json::from_value(crate::json::without_unset(body)).context("cannot build a request for the engine")
}
