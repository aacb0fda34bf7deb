//! Containers and their files.

use super::{Engine, LAB_LABEL, Spec, request, unless};
use crate::{
    archive::{self, File, Files},
    error::{Context, Error, Result},
    json::Json,
    process::last_lines,
    retry::Backoff,
};
use bollard::query_parameters::*;
use futures::{Stream, StreamExt, TryStreamExt};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

#[derive(Debug, Clone)]
pub struct Container {
    pub id: String,
    pub name: String,
    pub state: State,
    pub labels: HashMap<String, String>,
    pub networks: Vec<String>,
    /// The planned address on each network.
    pub addresses: Vec<(String, Ipv4Addr)>,
    pub host_ports: Vec<u16>,
}

pub type State = bollard::models::ContainerSummaryStateEnum;

impl Container {
    pub fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    pub fn lab(&self) -> &str {
        self.label(LAB_LABEL)
    }

    pub fn is_running(&self) -> bool {
        self.state == State::RUNNING
    }

    pub fn is_paused(&self) -> bool {
        self.state == State::PAUSED
    }

    /// Never started, so its files may not all be there.
    pub fn is_new(&self) -> bool {
        self.state == State::CREATED
    }
}

impl Engine {
    /// All containers, kindlab's or not.
    pub async fn containers(&self) -> Result<Vec<Container>> {
        let listed = self
            .docker
            .list_containers(Some(ListContainersOptions { all: true, ..Default::default() }))
            .await
            .context("cannot list containers")?;
        let container = |it: bollard::models::ContainerSummary| {
            let networks = it.network_settings.and_then(|it| it.networks).unwrap_or_default();
            let address = |it: bollard::models::EndpointSettings| {
                it.ipam_config.and_then(|it| it.ipv4_address).or(it.ip_address)?.parse().ok()
            };
            Some(Container {
                name: it.names?.iter().map(|it| it.trim_start_matches('/')).find(|it| !it.contains('/'))?.into(),
                id: it.id?,
                state: it.state?,
                labels: it.labels.unwrap_or_default(),
                networks: networks.keys().cloned().collect(),
                addresses: networks.into_iter().filter_map(|(name, it)| Some((name, address(it)?))).collect(),
                host_ports: it.ports.into_iter().flatten().filter_map(|it| it.public_port).collect(),
            })
        };
        Ok(listed.into_iter().filter_map(container).collect())
    }

    /// The engine's own description of a container.
    pub async fn inspect(&self, name: &str) -> Result<Option<Value>> {
        let found = unless(&[404], self.docker.inspect_container(name, None).await)
            .with_context(|| format!("cannot inspect container `{name}`"))?;
        Ok(found.map(|it| json!(it)))
    }

    /// Makes a container, or finishes one that a broken-off attempt made.
    pub async fn create(&self, spec: &Spec) -> Result<()> {
        let (name, mut backoff) = (&spec.name, Backoff::up_to(Duration::from_millis(200)));
        let goal = || format!("cannot create container `{name}`");
        let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
        let mut attached = Value::Null;
        // The name is reserved before the container can be inspected.
        while unless(
            &[409],
            self.docker.create_container(Some(options.clone()), request(spec.request(self.is_local())?)?).await,
        )
        .with_context(goal)?
        .is_none()
        {
            match self.inspect(name).await? {
                Some(mut it) if it["Config"]["Labels"][LAB_LABEL] == spec.body["Labels"][LAB_LABEL] => {
                    attached = it["NetworkSettings"]["Networks"].take();
                    break;
                }
                Some(_) => {
                    return Err(Error::failed(format!("a container named `{name}` exists and is not this lab's")));
                }
                None => backoff.pause().await,
            }
        }
        for (network, addresses) in spec.networks.iter().skip(1).filter(|(network, _)| attached.get(network).is_none())
        {
            let connection = request(json!({"Container": name, "EndpointConfig": Spec::endpoint(addresses)}))?;
            self.docker
                .connect_network(network, connection)
                .await
                .with_context(|| format!("cannot attach `{name}` to network `{network}`"))?;
        }
        Ok(())
    }

    pub async fn start(&self, name: &str) -> Result<()> {
        let started =
            self.docker.start_container(name, None).await.with_context(|| format!("cannot start container `{name}`"));
        started.map(drop).map_err(|error| match error.to_string() {
            text if text.contains("port is already allocated") || text.contains("address already in use") => {
                error.hint("free the port, or choose another")
            }
            _ => error,
        })
    }

    pub async fn stop(&self, name: &str, grace: Duration) -> Result<()> {
        let options = StopContainerOptions { t: Some(grace.as_secs() as i32), signal: None };
        unless(&[404], self.docker.stop_container(name, Some(options)).await)
            .map(drop)
            .with_context(|| format!("cannot stop container `{name}`"))
    }

    pub async fn set_paused(&self, name: &str, paused: bool) -> Result<()> {
        let result =
            if paused { self.docker.pause_container(name).await } else { self.docker.unpause_container(name).await };
        result.with_context(|| format!("cannot {} container `{name}`", if paused { "freeze" } else { "thaw" }))
    }

    /// Removes a container with its anonymous volumes, and returns once it is gone.
    pub async fn remove(&self, name: &str) -> Result<()> {
        let (options, mut backoff) =
            (RemoveContainerOptions { v: true, force: true, link: false }, Backoff::up_to(Duration::from_millis(200)));
        let mounts = self.inspect(name).await?.unwrap_or_default()["Mounts"].take();
        // 409 is a removal that is already under way.
        while unless(&[409], unless(&[404], self.docker.remove_container(name, Some(options.clone())).await))
            .with_context(|| format!("cannot remove container `{name}`"))?
            .is_none()
        {
            backoff.pause().await;
        }
        for mount in mounts
            .items()
            .iter()
            .filter(|it| it["Destination"] == "/var" && it["Name"].text().starts_with(super::spec::OWN_VOLUME))
            .collect::<Vec<_>>()
        {
            self.remove_volume(mount["Name"].text()).await?;
        }
        Ok(())
    }

    pub async fn upload(&self, name: &str, files: &[File]) -> Result<()> {
        let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        self.docker
            .upload_to_container(name, Some(options), bollard::body_full(archive::pack(files)?.into()))
            .await
            .with_context(|| format!("cannot put files into `{name}`"))
    }

    /// The text files at or below a path; none if it does not exist. The container need not run.
    pub async fn download(&self, name: &str, path: &str) -> Result<Files> {
        let goal = || format!("cannot read `{path}` from `{name}`");
        let chunks = self
            .docker
            .download_from_container(name, Some(DownloadFromContainerOptions { path: path.into() }))
            .try_collect::<Vec<_>>()
            .await;
        archive::unpack(path, &unless(&[404], chunks).with_context(goal)?.unwrap_or_default().concat())
            .with_context(goal)
    }

    /// A container's output since a time in Unix seconds.
    pub fn output(&self, name: &str, since: i64, follow: bool) -> impl Stream<Item = Result<String>> {
        let options = LogsOptions { follow, stdout: true, stderr: true, since: since as i32, ..Default::default() };
        let goal = format!("cannot read the log of `{name}`");
        self.docker.logs(name, Some(options)).map(move |it| it.map(|it| it.to_string()).context(&goal))
    }

    /// Why a container is not running, with the end of its log.
    pub async fn post_mortem(&self, name: &str) -> Error {
        let state = self.inspect(name).await.ok().flatten().unwrap_or_default()["State"].take();
        let log: String = self.output(name, 0, false).try_collect().await.unwrap_or_default();
        let how = match state["ExitCode"].count() {
            _ if state["OOMKilled"] == true => "ran out of memory".into(),
            _ if state["Paused"] == true => return Error::failed(format!("container `{name}` is frozen")),
            0 => "exited".into(),
            code => format!("exited with {code}"),
        };
        Error::failed(format!("container `{name}` {how}")).detail(last_lines(&console::strip_ansi_codes(&log), 15))
    }

    /// Where the host reaches a container's TCP port.
    pub async fn published(&self, name: &str, port: u16) -> Result<SocketAddr> {
        let container = self.inspect(name).await?.with_context(|| format!("container `{name}` does not exist"))?;
        let binding = &container["NetworkSettings"]["Ports"][format!("{port}/tcp")][0];
        let desktop = container["Config"]["Labels"][format!("desktop.docker.io/ports/{port}/tcp")].text().parse().ok();
        let published = || {
            Some(SocketAddr::new(
                binding["HostIp"].text().parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into()),
                binding["HostPort"].text().parse().ok()?,
            ))
        };
        desktop.or_else(published).with_context(|| format!("container `{name}` is not running"))
    }

    /// The IDs and names of a lab's containers as they die. The stream ends if the engine does.
    pub fn deaths(&self, lab: &str) -> impl Stream<Item = (String, String)> {
        let filters = [("type", "container".into()), ("event", "die".into()), ("label", format!("{LAB_LABEL}={lab}"))];
        let options = EventsOptions {
            filters: Some(filters.into_iter().map(|(key, value)| (key.into(), vec![value])).collect()),
            ..Default::default()
        };
        self.docker
            .events(Some(options))
            .take_while(|it| std::future::ready(it.is_ok()))
            .filter_map(async |it| it.ok()?.actor.and_then(|it| it.id.zip(it.attributes?.remove("name"))))
    }
}
