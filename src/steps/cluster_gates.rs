//! The gates of a bare cluster: its nodes, its own workloads, and DNS.

use super::{Cx, Milestone, Mode, Outcome, Scope, Step, node_health, probe::Prober, register::registration, titled};
use crate::{
    cluster::{
        Resource,
        targets::{Target, Test},
        vigil::Finding,
    },
    error::{Context, Result},
    json::Json,
    lab::Name,
    node::credentials::registered_name,
    plan::Plan,
    readiness::Verdict,
};
use itertools::Itertools;
use std::{net::IpAddr, time::Duration};

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    if !plan.members.is_empty() {
        // Ready conditions outlive a stopped node by most of a minute.
        let started = plan.members.iter().map(|it| Milestone::Started(it.container.clone()));
        steps.push(Step::new(Scope::Gate, "containers run".into(), containers).needs(started));
    }
    for (cluster, settings) in plan.lab.own_clusters() {
        let gate = |name: &str, work: fn(Cx, usize) -> futures::future::BoxFuture<'static, Result<Outcome>>| {
            Step::new(Scope::Gate, titled(plan, cluster, name), move |cx| work(cx, cluster))
        };
        steps.push(
            gate("nodes are registered", |cx, it| Box::pin(registered(cx, it))).needs([Milestone::ApiAnswers(cluster)]),
        );
        let ready = gate("nodes are ready", |cx, it| Box::pin(ready(cx, it))).needs([Milestone::ApiAnswers(cluster)]);
        let dns = gate("DNS answers", |cx, it| Box::pin(dns(cx, it))).needs([
            Milestone::CoreApplied(cluster),
            Milestone::ApiAnswers(cluster),
            Milestone::Retired(cluster),
        ]);
        for mut step in [
            ready,
            dns.needs(settings.named_nodes().map(|(name, _)| Milestone::Started(name)))
                .reaches(Milestone::DnsAnswers(cluster)),
        ] {
            // Otherwise it is a user's step that must install the CNI or the Service proxy.
            step.precedes_users = settings.has_own_networking();
            steps.push(step);
        }
    }
}

/// The outcome for a gate that needs pod networking, in a cluster to which nothing will bring it.
pub fn without_networking(cx: &Cx, cluster: usize) -> Option<Outcome> {
    let settings = cx.plan.cluster(cluster);
    let has_steps = cx.plan.lab.steps.iter().any(|it| cx.plan.lab.cluster_of(it) == Some(cluster));
    let hopeless = settings.context.is_none()
        && !settings.has_own_networking()
        && cx.clusters[cluster].has_other_networking.get().is_none()
        && !has_steps
        && cx.mode != Mode::Rehearse;
    hopeless.then(|| Outcome::not_run("the cluster has no CNI or no kube-proxy, and no step to install one"))
}

async fn containers(cx: Cx) -> Result<Outcome> {
    let all = cx.engine()?.containers().await?;
    let judge = |name: &str| match all.iter().find(|it| it.name == name && it.lab() == &**cx.plan.lab.name()) {
        Some(container) if container.is_running() => Verdict::Ready,
        Some(container) => Verdict::Failed(format!("it is {}", container.state)),
        None => Verdict::Failed("it does not exist".into()),
    };
    if cx.mode == Mode::Up
        && let Some(dead) = cx.plan.members.iter().find(|it| judge(&it.container) != Verdict::Ready)
    {
        return Err(cx.engine()?.post_mortem(&dead.container).await);
    }
    cx.vigil.wait().observe(
        cx.plan
            .members
            .iter()
            .map(|it| Finding::about(format!("container {}", it.container), judge(&it.container)))
            .collect(),
    )?;
    Ok(Outcome::default())
}

/// Each node's Node object, with its container's name.
pub async fn node_names(cx: &Cx, cluster: usize) -> Result<Vec<(crate::lab::Name, String)>> {
    let mut names = Vec::new();
    for node in cx.plan.nodes(cluster) {
        names.push((node.name.clone(), registered_name(&node, &registration(cx, cluster, &node).await?).to_owned()));
    }
    Ok(names)
}

async fn registered(cx: Cx, cluster: usize) -> Result<Outcome> {
    let nodes = node_names(&cx, cluster).await?.into_iter().map(|(_, name)| Target::node(&name, Test::Exists));
    // Without it no pod can be made, and it shows that the controller manager runs.
    let account =
        Target::named(Resource::built_in("v1", "ServiceAccount", true), Some("default"), "default", Test::Exists);
    let planes = cx.plan.control_planes(cluster).into_iter().map(|it| it.name).collect_vec();
    node_health::watching(&cx, &planes, cx.gate(cluster, &nodes.chain([account]).collect_vec()))
        .await
        .map(|()| Outcome::default())
}

async fn ready(cx: Cx, cluster: usize) -> Result<Outcome> {
    let settings = cx.plan.cluster(cluster);
    if let Some(outcome) =
        without_networking(&cx, cluster).filter(|_| !settings.has_default_cni() && settings.calico.is_none())
    {
        return Ok(outcome);
    }
    let mut targets = Vec::new();
    for (container, name) in node_names(&cx, cluster).await? {
        // After a restart the Node still says what it said before. Only a report from this boot counts.
        let started = cx.engine()?.inspect(&container).await?.unwrap_or_default()["State"]["StartedAt"]
            .text()
            .parse::<jiff::Timestamp>()
            .map_or(0, |it| it.as_second());
        let judge = move |node: &serde_json::Value| {
            let beats = node["status"]["conditions"]
                .items()
                .iter()
                .filter_map(|it| it["lastHeartbeatTime"].text().parse::<jiff::Timestamp>().ok());
            let is_fresh = Verdict::when(
                beats.max().is_some_and(|it| it.as_second() >= started),
                || "its kubelet has not reported since the node started",
            );
            Verdict::worst([crate::readiness::judge(&crate::object::GroupKind::new("v1", "Node"), node), is_fresh])
        };
        targets.push(Target::node(&name, Test::Custom(std::sync::Arc::new(judge))));
    }
    let nodes = settings.named_nodes().map(|(name, _)| name).collect_vec();
    node_health::watching(&cx, &nodes[..1], cx.gate(cluster, &targets)).await.map(|()| Outcome::default())
}

/// The cluster's DNS server and domain, unless it has none.
pub async fn resolver(cx: &Cx, cluster: usize) -> Result<Option<(IpAddr, String)>> {
    let Some(service) = cx.api(cluster).get("/api/v1/namespaces/kube-system/services/kube-dns").await? else {
        return Ok(None);
    };
    let record = cx.api(cluster).get("/api/v1/namespaces/kube-system/configmaps/coredns").await?.unwrap_or_default();
    let domain = record["data"]["Corefile"]
        .text()
        .lines()
        .find_map(|it| it.trim().strip_prefix("kubernetes ")?.split(' ').next());
    Ok(Some((
        service["spec"]["clusterIP"].text().parse().context("kube-dns has no address")?,
        domain.unwrap_or("cluster.local").into(),
    )))
}

/// Asked from every node, the question crosses each one's kube-proxy and the pod network between them.
async fn dns(cx: Cx, cluster: usize) -> Result<Outcome> {
    if let Some(outcome) = without_networking(&cx, cluster) {
        return Ok(outcome);
    }
    let (settings, api) = (cx.plan.cluster(cluster), cx.api(cluster));
    let is_on_purpose = |phase: &str| {
        settings
            .kubeadm_config_patches
            .iter()
            .chain(settings.nodes.iter().flat_map(|it| &it.kubeadm_config_patches))
            .any(|it| it.contains(phase) || it.contains("disabled"))
    };
    let mut targets = Vec::new();
    let workloads = [
        ("Deployment", "kube-system", "coredns", !is_on_purpose("addon")),
        ("DaemonSet", "kube-system", "kube-proxy", false),
        ("DaemonSet", "kube-system", "kindnet", false),
        ("Deployment", "local-path-storage", "local-path-provisioner", false),
    ];
    for (kind, namespace, name, is_required) in workloads {
        // Users remove these to bring their own. The question below fails if that leaves nothing in their place.
        let target = Target::workload(kind, namespace, name, settings.nodes.len());
        if is_required || api.get(&target.resource.path(Some(namespace), name)).await?.is_some() {
            targets.push(target);
        }
    }
    let resolver = resolver(&cx, cluster).await?;
    targets
        .extend((resolver.is_some() || !is_on_purpose("addon")).then(|| Target::endpoints("kube-system", "kube-dns")));
    cx.gate(cluster, &targets).await?;
    let Some((server, domain)) = resolver else {
        return Ok(Outcome::not_run("a patch leaves the cluster without DNS"));
    };
    let nodes = settings.named_nodes().map(|(node, _)| node).collect_vec();
    ask_dns(&cx, &nodes, &[server], &domain).await?;
    Ok(Outcome::saw(format!("{server} answers every node")))
}

/// Waits until every node is answered by each of a cluster's DNS addresses.
pub async fn ask_dns(cx: &Cx, nodes: &[Name], servers: &[IpAddr], domain: &str) -> Result<()> {
    let (engine, name) = (cx.engine()?, format!("kubernetes.default.svc.{domain}"));
    let ask = async |node: &Name, server: IpAddr| {
        let prober = Prober::new(Some((engine, node)), cx.vigil.is_patient());
        let check =
            || async { Ok(vec![Finding::about(format!("{server}:53 from {node}"), prober.dns(server, &name).await?)]) };
        cx.vigil.poll(Duration::from_millis(500), check).await
    };
    let all = nodes.iter().cartesian_product(servers).map(|(node, it)| ask(node, *it));
    futures::future::try_join_all(all.collect_vec()).await.map(drop)
}
