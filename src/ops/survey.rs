//! What the engine has, before a run.

use super::restore;
use crate::{
    engine::{Container, Engine, Host, Network},
    error::Result,
    lab::{self, Name},
    plan::{Existing, Plan, settings::POOLS_LABEL},
    retry::briefly,
    steps::{Mode, Options, Run},
    store::Store,
};
use ipnet::Ipv4Net;
use std::{net::Ipv4Addr, time::Instant};

#[derive(Clone)]
pub struct Survey {
    lab: Name,
    /// None for a lab that needs none.
    pub engine: Option<Engine>,
    pub host: Host,
    /// Everyone's.
    pub containers: Vec<Container>,
    pub networks: Vec<Network>,
}

impl Survey {
    /// With `repair`, for which the caller must hold the lab's lock, faults and what a killed snapshot or restore left are cleared first.
    pub async fn take(lab: &lab::Lab, repair: bool) -> Result<Self> {
        let mut survey = Self {
            lab: lab.name().clone(),
            engine: None,
            host: Host::default(),
            containers: Vec::new(),
            networks: Vec::new(),
        };
        if lab.needs_engine() {
            let engine = Engine::connect().await?;
            (survey.host, survey.containers, survey.networks) =
                briefly(|| async { tokio::try_join!(engine.host(), engine.containers(), engine.networks()) }).await?;
            if repair && restore::repair(&engine, lab.name(), &survey.containers).await? {
                survey.containers = briefly(|| engine.containers()).await?;
            }
            let store = Store::of(lab.name())?;
            if repair && !store.faulted().is_empty() {
                let clear =
                    async |it: &Container| briefly(|| crate::faults::clear(&engine, &store, it, |_| true)).await;
                futures::future::try_join_all(survey.own().map(clear).collect::<Vec<_>>()).await?;
                survey.containers = briefly(|| engine.containers()).await?;
            }
            // After a reboot, Podman 4 calls a container that was running `created`. The entrypoint has left its mark, though.
            let in_doubt = survey
                .containers
                .iter_mut()
                .filter(|it| survey.host.podman && it.is_new() && it.lab() == &**lab.name());
            for container in in_doubt.collect::<Vec<_>>() {
                if !engine.download(&container.name, "/kind/product_uuid").await?.is_empty() {
                    container.state = bollard::models::ContainerSummaryStateEnum::EXITED;
                }
            }
            survey.engine = Some(engine);
        }
        Ok(survey)
    }

    pub fn own(&self) -> impl Iterator<Item = &Container> + Clone {
        self.containers.iter().filter(|it| it.lab() == &*self.lab)
    }

    pub fn existing(&self, lab: &lab::Lab) -> Existing {
        let (own, others): (Vec<_>, Vec<_>) =
            self.networks.iter().partition(|it| it.lab == *self.lab || Some(&it.name) == lab.shared_network.as_ref());
        let addresses = self.containers.iter().flat_map(|it| {
            it.addresses.iter().map(|(network, address)| ((network.clone(), it.name.clone()), *address))
        });
        let routes = if self.engine.as_ref().is_some_and(Engine::is_local) { host_routes() } else { Vec::new() };
        let neighbours = self.containers.iter().filter(|it| it.lab() != &*self.lab);
        Existing {
            subnets: own.iter().filter_map(|it| Some((it.name.clone(), *it.ipv4.first()?))).collect(),
            addresses: addresses.collect(),
            pools: neighbours
                .flat_map(|it| it.label(POOLS_LABEL).split(','))
                .filter_map(|it| it.parse().ok())
                .collect(),
            occupied: others
                .iter()
                .flat_map(|it| it.ipv4.clone())
                .chain(routes.into_iter().filter(|route| !own.iter().any(|it| it.ipv4.contains(route))))
                .collect(),
        }
    }

    pub fn into_run(self, lab: &lab::Lab, mode: Mode, options: &Options, began: Instant) -> Result<Run> {
        let mut run = Run::new(Plan::new(lab, &self.existing(lab))?, mode, options.clone(), began)?;
        run.found = self.own().map(|it| (it.name.clone(), it.clone())).collect();
        (run.engine, run.host) = (self.engine, self.host);
        Ok(run)
    }
}

/// On Linux, where the host routes elsewhere: its LAN, its VPN. A route wider than a /8 is a default route in disguise.
fn host_routes() -> Vec<Ipv4Net> {
    let table = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
    let address = |field: &str| u32::from_str_radix(field, 16).ok().map(|it| Ipv4Addr::from(it.to_ne_bytes()));
    let route = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        Ipv4Net::with_netmask(address(fields.get(1)?)?, address(fields.get(7)?)?).ok()
    };
    table.lines().filter_map(route).filter(|it| it.prefix_len() >= 8).collect()
}
