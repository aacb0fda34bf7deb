//! `up`: converges on the lab.

use super::{Lab, doctor, down, execute, lock, preflight, survey::Survey};
use crate::{
    cluster::kubeconfig,
    engine::Engine,
    error::{Error, Result},
    node::container::CLUSTER_LABEL,
    plan::Plan,
    retry::briefly,
    steps::{Mode, Options, Report},
    store::{FORMAT, Record, Store},
};
use futures::future::try_join_all;
use itertools::Itertools;
use std::time::Instant;

impl Lab {
    /// Makes what is missing and changes what differs, then waits for every gate.
    ///
    /// A lab that fails stays as it is, to be looked at, and the next call goes on from there.
    pub async fn up(&self, options: &Options) -> Result<Report> {
        self.unsupported().map_or(Ok(()), Err)?;
        let _lock = lock(self.name(), options).await?;
        // With no file, all that the lab's own file added would count as no longer wanted.
        let earlier = Store::of(self.name())?.record()?.filter(|_| self.input.file_name().is_none());
        if let Some(file) = earlier.as_ref().and_then(|it| it.input.file_name()) {
            let error = Error::input(format!("lab `{}` was made from `{file}`, and no file is given now", self.name()));
            return Err(error.hint(format!("pass `-f`, or use `kindlab start {0}` or `kindlab down {0}`", self.name())));
        }
        let began = Instant::now();
        if !self.spec.supply.is_free() {
            // What is missing or has changed would otherwise show only once the clusters are up.
            super::watched("check the downloads", options, async |_| super::fetch::files(&self.spec).await).await?;
        }
        let prepared = tokio::time::timeout(options.timeout, self.prepare(options)).await;
        let survey =
            prepared.unwrap_or_else(|_| Err(Error::failed("timed out: the container engine does not answer")))?;
        let report = execute(survey.into_run(&self.spec, Mode::Up, options, began)?).await?;
        let (store, target) = (Store::of(self.name())?, kubeconfig::target(options.kubeconfig.as_deref()));
        for (_, cluster) in self.spec.own_clusters().filter(|_| !options.is_private) {
            kubeconfig::keep(&target, &kubeconfig::read(&store.kubeconfig(cluster.name()))?).await?;
        }
        Ok(report)
    }

    /// Checks the machine, records the lab, and makes its networks: all addresses are then final.
    async fn prepare(&self, options: &Options) -> Result<Survey> {
        let (mut attempts, mut warned) = (0, std::collections::HashSet::new());
        loop {
            attempts += 1;
            let mut survey = Survey::take(&self.spec, true).await?;
            let plan = Plan::new(&self.spec, &survey.existing(&self.spec))?;
            let reasons = preflight::destructive_changes(&plan, &survey);
            if !reasons.is_empty() && !options.recreate {
                let error = Error::input(format!("lab `{}` cannot be changed in place", self.name()))
                    .hint("`--recreate` makes it anew, and loses all data in it");
                return Err(reasons.into_iter().fold(error, Error::detail));
            }
            preflight::machine(&plan, &survey, options)?;
            if !reasons.is_empty() {
                down::remove(self.name(), survey.engine.as_ref(), options).await?;
                continue;
            }
            doctor::quick(&plan, &survey)
                .iter()
                .filter(|it| !it.ok && warned.insert(it.name))
                .for_each(|it| options.note(&it.to_string()));
            self.record(options)?;
            let Some(engine) = survey.engine.clone() else { return Ok(survey) };
            remove_surplus(&engine, &plan, &survey).await?;
            match create_networks(&engine, &plan, &survey).await {
                // Another lab took the subnet in the meantime, or the connection broke.
                Err(error)
                    if attempts < 20
                        && (error.is_transient()
                            || error.to_string().contains("overlap")
                            || error.to_string().contains("already")) => {}
                result => {
                    result?;
                    survey.networks = briefly(|| engine.networks()).await?;
                    return Ok(survey);
                }
            }
        }
    }

    fn record(&self, options: &Options) -> Result<()> {
        let store = Store::of(self.name())?;
        let earlier = store.record()?.map(|it| it.kubeconfigs).unwrap_or_default();
        let kubeconfigs = earlier
            .into_iter()
            .chain((!options.is_private).then(|| kubeconfig::target(options.kubeconfig.as_deref())))
            .unique()
            .collect();
        store.save(&Record {
            format: FORMAT,
            input: self.input.clone(),
            overrides: self.overrides.clone(),
            kubeconfigs,
        })
    }
}

/// Routers, hosts and links that the file no longer has. Workers are drained by a step of their own.
async fn remove_surplus(engine: &Engine, plan: &Plan, survey: &Survey) -> Result<()> {
    let surplus = survey
        .own()
        .filter(|it| {
            it.label(CLUSTER_LABEL).is_empty() && !plan.members.iter().any(|member| *member.container == it.name)
        })
        .collect_vec();
    try_join_all(surplus.iter().map(|it| briefly(|| engine.remove(&it.name))).collect_vec()).await?;
    for network in survey
        .networks
        .iter()
        .filter(|it| it.lab == **plan.lab.name() && !plan.networks.iter().any(|own| own.engine_name == it.name))
    {
        down::remove_network(engine, network).await?;
    }
    Ok(())
}

pub async fn create_networks(engine: &Engine, plan: &Plan, survey: &Survey) -> Result<()> {
    let mtu = survey.networks.iter().find(|it| it.name == "bridge").and_then(|it| it.mtu.as_deref());
    let is_routed = plan.networks.len() > 1 && !plan.routers.is_empty() && !survey.host.podman;
    let missing = plan.networks.iter().filter(|own| !survey.networks.iter().any(|it| it.name == own.engine_name));
    let create = |it: &'_ crate::plan::Network| {
        let (it, owner) = (it.clone(), (!it.is_shared).then_some(&**plan.lab.name()));
        async move { engine.create_network(owner, &it.engine_name, (it.ipv4, it.dynamic()), it.ipv6, mtu, is_routed).await }
    };
    futures::future::join_all(missing.map(create).collect_vec()).await.into_iter().collect()
}
