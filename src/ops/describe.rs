//! `plan`: the steps and addresses, and for a running lab what `up` would change.

use super::{Lab, preflight, survey::Survey};
use crate::{
    cluster::apply::{Action, Change},
    error::Result,
    lab::{
        Name,
        scalars::{AddressRange, Subnets},
    },
    plan::{Existing, Plan, Purpose},
    steps::{self, Mode, Options, side},
    store::Store,
};
use ipnet::IpNet;
use itertools::Itertools;
use serde::Serialize;
use std::{
    collections::HashMap,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

#[derive(Serialize)]
pub struct Description {
    pub lab: Name,
    pub clusters: Vec<Cluster>,
    pub networks: Vec<Network>,
    pub containers: Vec<Container>,
    pub pools: Vec<Pool>,
    pub sessions: Vec<Session>,
    pub steps: Vec<Step>,
    /// None unless the lab exists.
    pub changes: Option<Vec<Change>>,
    /// Why `up` would need `--recreate`.
    pub recreate: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    pub name: Name,
    pub pod_subnet: Subnets,
    pub service_subnet: Subnets,
    pub mesh: Option<String>,
}

#[derive(Serialize)]
pub struct Network {
    pub name: Name,
    pub subnets: Vec<IpNet>,
}

#[derive(Serialize)]
pub struct Container {
    pub name: Name,
    pub role: &'static str,
    pub image: String,
    pub addresses: Vec<(Name, IpAddr)>,
}

#[derive(Serialize)]
pub struct Pool {
    pub cluster: Name,
    pub name: Name,
    pub addresses: Vec<AddressRange>,
}

#[derive(Serialize)]
pub struct Session {
    pub router: Name,
    pub peer: Name,
    pub address: IpAddr,
    pub asn: i64,
    pub bfd: bool,
}

#[derive(Serialize)]
pub struct Step {
    pub name: String,
    pub needs: Vec<String>,
}

/// A lab that was never brought up here is planned without asking the engine.
pub async fn describe(lab: &Lab, options: &Options) -> Result<Description> {
    let survey = match Store::of(lab.name())?.record()? {
        Some(_) => Survey::take(&lab.spec, false)
            .await
            .inspect_err(|error| options.note(&format!("cannot compare with the running lab: {error}")))
            .ok(),
        None => None,
    };
    let Some(survey) = survey.filter(|it| it.engine.is_none() || it.own().next().is_some()) else {
        return Ok(of(&Plan::new(&lab.spec, &Existing::default())?));
    };
    let quiet =
        Options { events: Arc::new(|_| ()), timeout: options.timeout.min(Duration::from_secs(60)), ..options.clone() };
    let run = Arc::new(survey.clone().into_run(&lab.spec, Mode::Diff, &quiet, Instant::now())?);
    let mut description = Description { recreate: preflight::destructive_changes(&run.plan, &survey), ..of(&run.plan) };
    let mut changes = Vec::new();
    for member in &run.plan.members {
        let is_stateless = matches!(member.purpose, Purpose::Router(_) | Purpose::Host);
        let action = match run.found.get(&*member.container) {
            None => Some(Action::Created),
            Some(found) if is_stateless && !side::is_current(found, &side::describe(&run, member)?.0) => {
                Some(Action::Changed)
            }
            Some(found) => (!found.is_running()).then_some(Action::Changed),
        };
        changes.extend(action.map(|action| Change { object: format!("container {}", member.container), action }));
    }
    let surplus = run.found.keys().filter(|name| !run.plan.members.iter().any(|it| *it.container == **name)).sorted();
    changes.extend(surplus.map(|name| Change { object: format!("container {name}"), action: Action::Removed }));
    if description.recreate.is_empty() {
        let report = steps::run(&run, steps::all(&run.plan)).await;
        changes.extend(report.changes().cloned());
        report.error.map_or(Ok(()), |it| Err(it.within("cannot compare with the running lab")))?;
    }
    description.changes = Some(changes);
    Ok(description)
}

/// The plan alone, with the addresses that the lab has if it is running.
pub async fn outline(lab: &Lab) -> Result<Description> {
    match tokio::time::timeout(Duration::from_secs(5), lab.running()).await {
        Ok(Ok((_, plan))) => Ok(of(&plan)),
        _ => Ok(of(&Plan::new(&lab.spec, &Existing::default())?)),
    }
}

fn of(plan: &Plan) -> Description {
    let all = steps::all(plan);
    let providers: HashMap<_, _> = all.iter().flat_map(|step| step.reaches.iter().map(move |it| (it, step))).collect();
    let step = |it: &steps::Step| Step {
        name: it.name.clone(),
        needs: it.needs.iter().filter_map(|need| providers.get(need)).map(|it| &it.name).unique().cloned().collect(),
    };
    let container = |it: &crate::plan::Member| Container {
        name: it.container.clone(),
        role: it.purpose.word(),
        image: it.image.to_string(),
        addresses: it
            .networks
            .iter()
            .zip(&it.attachments)
            .flat_map(|(network, it)| it.addresses().map(|address| (network.clone(), address)))
            .collect(),
    };
    let pools = plan
        .lab
        .clusters
        .iter()
        .flat_map(|cluster| cluster.metallb.iter().flat_map(|it| &it.pools).map(move |it| (cluster, it)));
    let sessions = plan.routers.iter().flat_map(|router| router.sessions.iter().map(move |it| (router, it)));
    Description {
        lab: plan.lab.name().clone(),
        clusters: plan
            .lab
            .clusters
            .iter()
            .map(|it| Cluster {
                name: it.name().clone(),
                pod_subnet: it.networking.pod_subnet.clone(),
                service_subnet: it.networking.service_subnet.clone(),
                mesh: it.mesh.clone(),
            })
            .collect(),
        networks: plan
            .networks
            .iter()
            .map(|it| Network { name: it.name.clone(), subnets: it.subnets().collect() })
            .collect(),
        containers: plan.members.iter().map(container).collect(),
        pools: pools
            .map(|(cluster, it)| Pool {
                cluster: cluster.name().clone(),
                name: it.name.clone(),
                addresses: it.addresses.clone(),
            })
            .collect(),
        sessions: sessions
            .map(|(router, it)| Session {
                router: router.name.clone(),
                peer: it.peer.clone(),
                address: it.address,
                asn: it.asn.0,
                bfd: it.bfd.is_some(),
            })
            .collect(),
        steps: all.iter().map(step).collect(),
        changes: None,
        recreate: Vec::new(),
    }
}
