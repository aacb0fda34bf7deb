//! What a lab's network looks like now: sessions, routes, Services and faults. It judges nothing, and changes nothing.

use super::Lab;
use crate::{
    cluster::Api,
    engine::Engine,
    error::Result,
    faults::Injector,
    json::Json,
    lab::{Name, fault::Fault},
    plan::Plan,
    router::{self, State},
    steps::traffic::is_probe,
};
use futures::future::join_all;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;
use std::{collections::BTreeMap, net::IpAddr, time::Duration};

/// A member that a fault has cut off is left out after this long.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default, Serialize)]
pub struct View {
    pub routers: BTreeMap<Name, State>,
    pub services: Vec<Service>,
    pub faults: Vec<Fault>,
    /// The routers and clusters that could not be asked.
    pub silent: Vec<Name>,
}

/// One address of a LoadBalancer Service.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    pub cluster: Name,
    pub name: String,
    pub address: IpAddr,
    /// The nodes that routers send it to, and the one that answers ARP for it.
    pub announced_by: Vec<String>,
}

pub struct Viewer {
    engine: Engine,
    plan: Plan,
    lab: Lab,
    apis: BTreeMap<usize, tokio::sync::OnceCell<Api>>,
}

impl Viewer {
    /// None for a lab without containers of its own.
    pub async fn of(lab: &Lab) -> Result<Option<Self>> {
        if !lab.spec.needs_engine() {
            return Ok(None);
        }
        let (engine, plan) = lab.running().await?;
        let apis = plan
            .lab
            .own_clusters()
            .filter(|(_, it)| it.metallb.is_some())
            .map(|(index, _)| (index, Default::default()));
        Ok(Some(Self { apis: apis.collect(), engine, plan, lab: lab.clone() }))
    }

    pub async fn look(&self) -> Result<View> {
        let Self { engine, plan, .. } = self;
        let ask = async |name: &Name| {
            tokio::time::timeout(PATIENCE, router::ask(engine, &plan.lab.container_name(name))).await.ok()?.ok()?.ok()
        };
        let (states, listings, faults) = tokio::join!(
            join_all(plan.routers.iter().map(|it| ask(&it.name)).collect_vec()),
            join_all(self.apis.keys().map(|it| tokio::time::timeout(PATIENCE, self.list(*it))).collect_vec()),
            Injector { engine, plan }.in_force(),
        );
        let mut view = View { faults: faults?, ..View::default() };
        for (router, state) in plan.routers.iter().zip(states) {
            match state {
                Some(state) => drop(view.routers.insert(router.name.clone(), state)),
                None => view.silent.push(router.name.clone()),
            }
        }
        for (cluster, listing) in self.apis.keys().map(|it| plan.cluster(*it).name()).zip(listings) {
            match listing {
                Ok(Ok((services, l2))) => {
                    let found = services.iter().flat_map(|it| self.service(cluster, it, &l2, &view)).collect_vec();
                    view.services.extend(found)
                }
                _ => view.silent.push(cluster.clone()),
            }
        }
        Ok(view)
    }

    async fn list(&self, cluster: usize) -> Result<(Vec<Value>, Vec<Value>)> {
        let api = self.apis[&cluster].get_or_try_init(|| self.lab.api(Some(self.plan.cluster(cluster).name()))).await?;
        tokio::try_join!(api.list("/api/v1/services", &[]), api.list("/apis/metallb.io/v1beta1/servicel2statuses", &[]))
    }

    fn service(&self, cluster: &Name, service: &Value, l2: &[Value], view: &View) -> Vec<Service> {
        let (namespace, name) = (service["metadata"]["namespace"].text(), service["metadata"]["name"].text());
        let statuses = l2
            .iter()
            .map(|it| &it["status"])
            .filter(|it| it["serviceNamespace"] == namespace && it["serviceName"] == name);
        let one = |address: IpAddr| {
            let hops = view.routers.values().flat_map(|it| it.next_hops(address)).collect_vec();
            let nodes = self.plan.members.iter().filter(|it| it.purpose.cluster().is_some());
            let routed = nodes.filter(|it| it.attachments[0].addresses().any(|it| hops.contains(&&it)));
            let all = routed.map(|it| it.name.to_string()).chain(statuses.clone().map(|it| it["node"].plain()));
            Service {
                cluster: cluster.clone(),
                name: format!("{namespace}/{name}"),
                address,
                announced_by: all.unique().collect(),
            }
        };
        crate::object::ingress_addresses(service).into_iter().filter(|_| !is_probe(service)).map(one).collect()
    }
}
