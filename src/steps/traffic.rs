//! The last gate: an address from each pool answers from outside the nodes.
//!
//! A temporary LoadBalancer Service in front of CoreDNS needs no image, and a question to it crosses MetalLB, kube-proxy
//! and the pod network. The route is waited for first, so that no probe leaves the lab.

use super::{
    Cx, Milestone, Outcome, Scope, Step,
    cluster_gates::{resolver, without_networking},
    probe::Prober,
    sessions, titled,
};
use crate::{
    addons::metallb::{self, ADDON, EXCLUDED_LABEL},
    cluster::{
        Resource,
        targets::{Target, Test},
        vigil::Finding,
    },
    error::{Context, Error, Result},
    json::Json,
    lab::{
        Name,
        cluster::Labels,
        metallb::{MetalLb, Pool},
        selector::selects,
    },
    object::ingress_addresses as addresses,
    plan::{Plan, Purpose},
    readiness::Verdict,
    router::{Session, Speaker},
};
use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::{Value, json};
use std::{net::IpAddr, time::Duration};

/// The start of the temporary Services' names.
const PROBE: &str = "kindlab-probe-";
const NAMESPACE: &str = "kube-system";
/// The most next hops that FRR is built to install.
const WIDEST: usize = 64;

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    if plan.lab.clusters.iter().all(|it| it.metallb.is_none()) {
        return;
    }
    let outside = plan.members.iter().filter(|it| it.purpose.cluster().is_none());
    let sources = super::barrier(
        steps,
        "routers and hosts run",
        outside.map(|it| Milestone::Started(it.container.clone())).collect(),
    );
    for (cluster, settings) in plan.lab.clusters.iter().enumerate() {
        let Some(metallb) = &settings.metallb else { continue };
        for (index, pool) in metallb.pools.iter().enumerate() {
            let mut step =
                Step::new(Scope::Gate, titled(plan, cluster, &format!("pool {} answers", pool.name)), move |cx| {
                    answers(cx, cluster, index)
                });
            step.precedes_users = settings.can_run_pods();
            let needs = [
                Milestone::Customised(cluster, ADDON.name),
                Milestone::RolledOut(cluster, ADDON.name),
                Milestone::DnsAnswers(cluster),
            ];
            steps.push(step.needs(needs).needs([sources.clone()]));
        }
    }
}

/// A Service to ask, and how.
struct Subject {
    addresses: Vec<IpAddr>,
    labels: Labels,
    /// A name for CoreDNS to resolve, or the port of a user's Service to connect to.
    question: Result<String, u16>,
}

/// Whether a Service is one of this gate's temporary ones.
pub fn is_probe(service: &Value) -> bool {
    service["metadata"]["namespace"] == NAMESPACE && service["metadata"]["name"].text().starts_with(PROBE)
}

async fn answers(cx: Cx, cluster: usize, index: usize) -> Result<Outcome> {
    let settings = cx.plan.cluster(cluster);
    let metallb = settings.metallb.as_ref().expect("the step exists only with MetalLB");
    let (pool, api, services) = (&metallb.pools[index], cx.api(cluster), Resource::built_in("v1", "Service", true));
    let limits = pool.service_allocation.clone().unwrap_or_default();
    let own_namespace = Labels::from([("kubernetes.io/metadata.name".into(), NAMESPACE.into())]);
    let is_open = (limits.namespaces.is_empty() && limits.namespace_selectors.is_empty())
        || limits.namespaces.iter().any(|it| &**it == NAMESPACE)
        || (!limits.namespace_selectors.is_empty() && selects(&limits.namespace_selectors, &own_namespace));
    let domain = match (without_networking(&cx, cluster), &settings.context) {
        (Some(outcome), _) => return Ok(outcome),
        (_, Some(_)) => return Ok(Outcome::not_run("kindlab has no container beside this cluster to ask from")),
        _ => resolver(&cx, cluster).await?.map(|(_, domain)| domain),
    };
    let name = format!("{PROBE}{index}");
    let in_pool = |address: &IpAddr| pool.addresses.iter().any(|it| it.contains(*address));
    let users = api
        .list(&services.collection(None), &[])
        .await?
        .into_iter()
        .filter(|it| it["metadata"]["name"] != name && addresses(it).iter().any(in_pool))
        .collect_vec();
    let Some(domain) = domain.filter(|_| is_open && has_room(pool, &users.iter().flat_map(addresses).collect_vec()))
    else {
        let of_user = |it: &Value| {
            let port = it["spec"]["ports"].items().iter().find(|it| it["protocol"] == "TCP")?["port"].as_u64()? as u16;
            let labels = serde_json::from_value(it["metadata"]["labels"].clone()).unwrap_or_default();
            (it["spec"]["externalTrafficPolicy"] != "Local").then(|| Subject {
                addresses: addresses(it),
                labels,
                question: Err(port),
            })
        };
        return match users.iter().find_map(of_user) {
            Some(subject) => ask(&cx, cluster, metallb, pool, &subject).await,
            None => {
                Ok(Outcome::not_run("the pool is full or kept for other namespaces, and has no TCP Service to ask"))
            }
        };
    };
    let advertised = metallb
        .l2_advertisements
        .iter()
        .map(|it| it.scope())
        .chain(metallb.bgp_advertisements.iter().map(|it| it.scope()))
        .filter(|it| it.covers(pool));
    let labels: Labels = advertised
        .filter_map(|it| it.services.first())
        .chain(limits.service_selectors.first())
        .flat_map(|it| it.example())
        .collect();
    let families =
        pool.addresses.iter().map(|it| if it.first.is_ipv4() { "IPv4" } else { "IPv6" }).unique().collect_vec();
    let service = json!({
        "metadata": {"name": name, "labels": labels, "annotations": {"metallb.io/address-pool": pool.name}},
        "spec": {
            "type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "selector": {"k8s-app": "kube-dns"}, "ports": [{"port": 53, "protocol": "TCP"}],
            "ipFamilies": families, "ipFamilyPolicy": if families.len() > 1 { "RequireDualStack" } else { "SingleStack" },
        },
    });
    let path = services.path(Some(NAMESPACE), &name);
    // One may be left from a killed run, and from another pool.
    while !api
        .create(&services.collection(Some(NAMESPACE)), &service)
        .await
        .context("cannot create the probe's Service")?
    {
        api.delete(&path).await?;
    }
    // Even `status` has to wait for what it has just made, though not for long.
    let cx = Cx { vigil: cx.vigil.patient(), ..cx.clone() };
    let probe = async {
        cx.gate(cluster, &[Target::named(services.clone(), Some(NAMESPACE), &name, Test::Rule)]).await?;
        let addresses = addresses(&api.get(&path).await?.unwrap_or_default());
        ask(
            &cx,
            cluster,
            metallb,
            pool,
            &Subject { addresses, labels, question: Ok(format!("kubernetes.default.svc.{domain}")) },
        )
        .await
    };
    let limit = if cx.mode == super::Mode::Status { Duration::from_secs(30) } else { Duration::MAX };
    let result = tokio::time::timeout(limit, probe).await.unwrap_or_else(|_| Err(Error::failed(cx.vigil.last_seen())));
    api.delete(&path).await.and(result)
}

fn has_room(pool: &Pool, used: &[IpAddr]) -> bool {
    let is_usable = |it: &IpAddr| {
        !used.contains(it)
            && !matches!(it, IpAddr::V4(it) if pool.avoid_buggy_ips == Some(true) && matches!(it.octets()[3], 0 | 255))
    };
    let all = |subnet: ipnet::IpNet| [subnet.network(), subnet.broadcast()].into_iter().chain(subnet.hosts());
    let by_family = pool.addresses.iter().into_group_map_by(|it| it.first.is_ipv4());
    by_family.values().all(|ranges| ranges.iter().flat_map(|it| it.subnets()).flat_map(all).any(|it| is_usable(&it)))
}

async fn ask(cx: &Cx, cluster: usize, metallb: &MetalLb, pool: &Pool, subject: &Subject) -> Result<Outcome> {
    let (plan, mut sources) = (&cx.plan, Vec::<Name>::new());
    if metallb.is_l2(pool) {
        sources.extend(plan.beside(cluster).map(|it| it.container.clone()));
    }
    let (labels, mut hops) = (sessions::labels(cx, cluster).await?, 0);
    for router in &plan.routers {
        let announces = |session: &&Session| {
            let Speaker::MetalLb { cluster: own, peer } = session.speaker else { return false };
            let Some(node) = labels.get(&session.peer).filter(|_| own == cluster) else { return false };
            let speaks = !node.contains_key(EXCLUDED_LABEL) || metallb::control_planes_announce(plan.cluster(cluster));
            speaks
                && metallb.bgp_for(pool).any(|it| {
                    it.reaches(&metallb.peers[peer])
                        && selects(&it.node_selectors, node)
                        && selects(&it.service_selectors, &subject.labels)
                })
        };
        if !router
            .sessions
            .iter()
            .any(|it| matches!(it.speaker, Speaker::MetalLb { cluster: own, .. } if own == cluster))
        {
            continue;
        }
        let announcers = sessions::expected(cx, router).await?.into_iter().filter(announces).collect_vec();
        if !announcers.is_empty() {
            let all_equal = metallb
                .bgp_for(pool)
                .map(|it| (it.local_pref, it.aggregation_length, it.aggregation_length_v6))
                .all_equal();
            routed(cx, &router.name, &announcers, &subject.addresses, all_equal).await?;
            hops += announcers.iter().map(|it| &it.peer).unique().count();
            sources.push(plan.lab.container_name(&router.name));
            sources.extend(
                plan.members
                    .iter()
                    .filter(|it| it.purpose == Purpose::Host && plan.lab.reaches(&it.networks[0], &router.name))
                    .map(|it| it.container.clone()),
            );
        }
    }
    if sources.is_empty() {
        return match metallb
            .bgp_for(pool)
            .any(|it| metallb.peers.iter().any(|peer| peer.router.is_none() && it.reaches(peer)))
        {
            true => Ok(Outcome::not_run("the pool is announced only to peers outside the lab")),
            false => Err(Error::failed(format!("no node announces pool `{}`", pool.name))
                .hint("control planes do not announce: check the `nodeSelectors` and the workers' labels")),
        };
    }
    let (engine, sources) = (cx.engine()?, sources.into_iter().unique().collect_vec());
    let connect = async |source: &Name, address: IpAddr| {
        let prober = Prober::new(Some((engine, source)), true);
        let check = || async {
            let verdict = match &subject.question {
                Ok(name) => prober.dns(address, name).await?,
                Err(port) => prober.tcp(&address.to_string(), *port).await?,
            };
            Ok(vec![Finding::about(format!("{address} from {source}"), verdict)])
        };
        cx.vigil.poll(Duration::from_millis(500), check).await
    };
    subject.addresses.first().context("the Service lost its address")?;
    try_join_all(
        sources
            .iter()
            .cartesian_product(&subject.addresses)
            .map(|(source, address)| connect(source, *address))
            .collect_vec(),
    )
    .await?;
    let over = if hops > 0 { format!(", over {hops} next hops") } else { String::new() };
    Ok(Outcome::saw(format!("{} answered {}{over}", subject.addresses.iter().join(" and "), sources.iter().join(", "))))
}

/// Waits until the router has a next hop for each announcing node, or with unequal routes for any.
async fn routed(cx: &Cx, router: &Name, announcers: &[&Session], addresses: &[IpAddr], all_equal: bool) -> Result<()> {
    let judge = |state: &crate::router::State, address: IpAddr| {
        let expected =
            announcers.iter().filter(|it| it.dual_stack || it.address.is_ipv4() == address.is_ipv4()).count();
        let (wanted, installed) = (if all_equal { expected.clamp(1, WIDEST) } else { 1 }, state.next_hops(address));
        let of_nodes = installed.iter().filter(|hop| {
            announcers
                .iter()
                .any(|it| cx.plan.member(&it.peer).is_some_and(|node| node.attachments[0].addresses().contains(*hop)))
        });
        let count = of_nodes.count();
        Finding::about(
            format!("route to {address} on {router}"),
            Verdict::when(count >= wanted, || format!("{count} of {wanted} next hops are installed")),
        )
    };
    sessions::until(cx, router, |state| addresses.iter().map(|it| judge(state, *it)).collect()).await
}
