//! Connects to a cluster's API server once it is ready, and hands the user its kubeconfig.

use super::{Cx, Milestone, Mode, Outcome, Scope, Step, node_health, titled};
use crate::{
    api_server::ApiServer,
    archive::Files,
    cluster::{Api, Inventory, apply::Action, kubeconfig, vigil::Finding},
    engine::Engine,
    error::{Context, Result},
    home,
    lab::cluster::Cluster,
    node::{self, credentials},
    plan::Plan,
    readiness::Verdict,
    yaml,
};
use itertools::Itertools;
use serde_json::{Value, json};
use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

/// These two hooks idle for a second before they start. Nothing that kindlab does meanwhile needs them.
const LATE_HOOKS: [&str; 2] =
    ["poststarthook/rbac/bootstrap-roles", "poststarthook/scheduling/bootstrap-system-priority-classes"];

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (index, cluster) in plan.lab.clusters.iter().enumerate() {
        let planes = plan.control_planes(index).into_iter().map(|it| Milestone::PodsWritten(it.name));
        let step = Step::new(Scope::Api, titled(plan, index, "API server answers"), move |cx| connect(cx, index));
        steps.push(
            step.needs(planes.chain([Milestone::Started(node::endpoint_name(cluster))]))
                .reaches(Milestone::ApiServes(index))
                .reaches(Milestone::ApiAnswers(index)),
        );
        if cluster.context.is_none() {
            steps.push(
                Step::new(Scope::Machine, titled(plan, index, "write the kubeconfig"), move |cx| export(cx, index))
                    .needs([Milestone::ApiAnswers(index)]),
            );
        }
    }
}

async fn connect(cx: Cx, index: usize) -> Result<Outcome> {
    let (cluster, state) = (cx.plan.cluster(index), &cx.clusters[index]);
    let own_file = cx.store.kubeconfig(cluster.name());
    let (api, files) = match &cluster.context {
        _ if cx.mode == Mode::Rehearse => {
            let server = ApiServer::start(&rehearsal_flags(cluster)).await?;
            let server = state.rehearsal.get_or_init(|| server);
            (server.api().clone(), vec![server.kubeconfig()])
        }
        Some(context) => {
            let api = Api::connect(kubeconfig::load(cx.options.kubeconfig.as_deref())?, Some(context)).await?;
            api.get("/version").await.with_context(|| format!("cannot use context `{context}`")).map_err(
                |it| match ["refused", "lookup"].iter().any(|sign| it.to_string().contains(sign)) {
                    // Nothing that kindlab does will start this server.
                    true => it.of_kind(crate::error::ErrorKind::Failed),
                    false => it,
                },
            )?;
            // The first file chooses the context, so that no credential needs copying.
            home::write(
                &own_file,
                yaml::to_string(&json!({"apiVersion": "v1", "kind": "Config", "current-context": context})).as_bytes(),
            )?;
            (api, [vec![own_file], kubeconfig::candidates(cx.options.kubeconfig.as_deref())].concat())
        }
        None => (own(&cx, index).await?, vec![own_file]),
    };
    let _ = state.kubeconfig.set(std::env::join_paths(files).context("a kubeconfig's path holds a separator")?);
    let _ = state.api.set((api.clone(), Inventory::new(api, cx.plan.lab.name())));
    if cluster.context.is_none() && cx.mode != Mode::Rehearse {
        if !cluster.has_own_networking() {
            let dns = cx
                .api(index)
                .get("/apis/apps/v1/namespaces/kube-system/deployments/coredns")
                .await?
                .unwrap_or_default();
            let _ = (dns["status"]["availableReplicas"].as_i64() > Some(0)).then(|| state.has_other_networking.set(()));
        }
        cx.reach(Milestone::ApiServes(index));
        await_readiness(&cx, index, cx.api(index), &[]).await?;
    }
    Ok(Outcome::default())
}

async fn await_readiness(cx: &Cx, index: usize, api: &Api, excluded: &[&str]) -> Result<()> {
    let check = || async {
        Ok(Vec::from_iter(api.readiness(excluded).await.map(|reason| Finding::about("", Verdict::Waiting(reason)))))
    };
    let planes = cx.plan.control_planes(index).into_iter().map(|it| it.name).collect_vec();
    node_health::watching(cx, &planes, cx.vigil.poll(Duration::from_millis(40), check)).await
}

fn rehearsal_flags(cluster: &Cluster) -> Vec<String> {
    let gates = cluster.feature_gates.iter().map(|(name, on)| format!("--feature-gates={name}={on}"));
    let apis = cluster.runtime_config.iter().map(|(name, value)| format!("--runtime-config={name}={value}"));
    // The server's own address is IPv4, and its first Service range must be too.
    let ranges = cluster.networking.service_subnet.0.iter().sorted_by_key(|it| it.addr().is_ipv6()).collect_vec();
    let ranges = ranges.first().map(|first| {
        format!(
            "--service-cluster-ip-range={}{}",
            if first.addr().is_ipv6() { "10.96.0.0/16," } else { "" },
            ranges.iter().join(",")
        )
    });
    gates.chain(apis).chain(ranges).collect()
}

async fn files(cx: &Cx, index: usize) -> Result<&Files> {
    let first = cx.plan.control_planes(index).remove(0).name;
    cx.clusters[index]
        .files
        .get_or_try_init(|| async { cx.engine()?.download(&first, credentials::DIRECTORY).await })
        .await
}

/// One of a node's kubeconfigs, for use from this machine.
pub async fn for_host(engine: &Engine, lab: &str, cluster: &str, endpoint: &str, text: &str) -> Result<Value> {
    let mut address = engine.published(endpoint, node::API_PORT).await?;
    let is_wildcard = address.ip().is_unspecified();
    if is_wildcard {
        address.set_ip(if address.is_ipv4() { IpAddr::V4(Ipv4Addr::LOCALHOST) } else { Ipv6Addr::LOCALHOST.into() });
    }
    let remote = url::Url::parse(&engine.address).ok().filter(|_| is_wildcard && !engine.is_local());
    let server = remote
        .as_ref()
        .and_then(url::Url::host_str)
        .map_or(address.to_string(), |host| format!("{host}:{}", address.port()));
    let mut config = kubeconfig::exported(text, &format!("kind-{cluster}"), lab, Some(&server))?;
    if is_wildcard {
        // The certificate names the wildcard, which is no address to connect to.
        config["clusters"][0]["cluster"]["tls-server-name"] = "localhost".into();
    }
    Ok(config)
}

async fn kubeconfig_from(cx: &Cx, index: usize, paths: &[&str]) -> Result<Value> {
    let (cluster, files) = (cx.plan.cluster(index), files(cx, index).await?);
    let text = paths.iter().find_map(|it| files.get(*it)).with_context(|| {
        format!("cluster `{}` does not exist, or has lost `{}`", cluster.name(), credentials::ADMIN)
    })?;
    for_host(cx.engine()?, cx.plan.lab.name(), cluster.kind_name(), &node::endpoint_name(cluster), text).await
}

async fn own(cx: &Cx, index: usize) -> Result<Api> {
    // `admin.conf` has no rights until the binding below exists.
    let api = Api::connect(
        kubeconfig::parse(&kubeconfig_from(cx, index, &[credentials::SUPER_ADMIN, credentials::ADMIN]).await?)?,
        None,
    )
    .await?;
    await_readiness(cx, index, &api, &LATE_HOOKS).await?;
    let first = cx.plan.control_planes(index).remove(0).name;
    if cx.mode == Mode::Up && !cx.has_finished(&first, "upload-config") {
        let exists = || async {
            Ok(vec![Finding::about(
                "Namespace/kube-system",
                Verdict::when(api.get("/api/v1/namespaces/kube-system").await?.is_some(), || "it does not exist"),
            )])
        };
        cx.vigil.poll(Duration::from_millis(40), exists).await?;
        let (group, rbac) = ("kubeadm:cluster-admins", "rbac.authorization.k8s.io");
        let binding = json!({
            "metadata": {"name": group},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": rbac, "kind": "Group", "name": group}],
        });
        api.create(&format!("/apis/{rbac}/v1/clusterrolebindings"), &binding).await?;
    }
    Ok(api)
}

async fn export(cx: Cx, index: usize) -> Result<Outcome> {
    let config = kubeconfig_from(&cx, index, &[credentials::ADMIN]).await?;
    home::write(&cx.store.kubeconfig(cx.plan.cluster(index).name()), yaml::to_string(&config).as_bytes())?;
    let target = kubeconfig::target(cx.options.kubeconfig.as_deref());
    Ok(Outcome::did_if(
        !cx.options.is_private && kubeconfig::merge(&target, &config).await?,
        Action::Changed,
        format!("file {}", target.display()),
    ))
}
