//! What `up` checks of the machine and of the running lab before it creates anything.

use super::survey::Survey;
use crate::{
    cluster::kubeconfig,
    error::{Error, Result, quoted},
    node::container::CLUSTER_LABEL,
    plan::{Plan, Purpose, settings},
    steps::{Options, side},
    store::Store,
};
use itertools::Itertools;
use std::io::ErrorKind::{AddrInUse, AddrNotAvailable};

/// Each change that cannot be made to the running lab without losing a cluster.
pub fn destructive_changes(plan: &Plan, survey: &Survey) -> Vec<String> {
    let mut reasons = Vec::new();
    for container in survey.own() {
        let cluster = container.label(CLUSTER_LABEL);
        match plan.members.iter().find(|it| *it.container == container.name) {
            Some(member) if matches!(member.purpose, Purpose::Node { .. }) => {
                let changed = settings::changed(plan, member, container.label(settings::SETTINGS_LABEL));
                reasons.extend((!changed.is_empty()).then(|| {
                    format!("node `{}` was made with other settings for {}", container.name, quoted(changed))
                }));
            }
            None if !cluster.is_empty() && !plan.lab.own_clusters().any(|(_, it)| &**it.kind_name() == cluster) => {
                reasons.push(format!("the file no longer has cluster `{cluster}`"))
            }
            _ => {}
        }
    }
    for (index, cluster) in plan.lab.own_clusters() {
        let has = |name: &str| survey.own().any(|it| it.name == name);
        let planes = plan.control_planes(index);
        // A member of etcd that comes back empty cannot rejoin, and the first holds the keys.
        let has_run = survey.own().any(|it| {
            it.label(CLUSTER_LABEL) == &**cluster.kind_name()
                && it.label(settings::PURPOSE_LABEL) == "node"
                && !it.is_new()
        });
        let is_finished = Store::of(plan.lab.name()).is_ok_and(|it| it.kubeconfig(cluster.name()).exists());
        let lost =
            planes.iter().enumerate().filter(|(number, it)| has_run && !has(&it.name) && (*number == 0 || is_finished));
        reasons.extend(lost.map(|(_, it)| {
            format!("control plane `{}` does not exist, and cannot be added to a running cluster", it.name)
        }));
    }
    for network in plan.networks.iter().filter(|it| !it.is_shared) {
        let found = survey.networks.iter().find(|it| it.name == network.engine_name && it.lab == **plan.lab.name());
        let differs = found.is_some_and(|it| it.ipv4 != [network.ipv4] || (network.ipv6.is_some() && !it.has_ipv6));
        reasons.extend(differs.then(|| format!("network `{}` has other subnets", network.name)));
    }
    reasons.into_iter().unique().collect()
}

/// All that stands in the way on this machine, in one error.
pub fn machine(plan: &Plan, survey: &Survey, options: &Options) -> Result<()> {
    survey.host.check()?;
    let (lab, mut obstacles) = (plan.lab.name(), Vec::<(String, &str)>::new());
    let is_local = survey.engine.as_ref().is_some_and(|it| it.is_local());
    for other in survey.containers.iter().filter(|it| it.lab() != &**lab) {
        let shares_cluster = plan.lab.own_clusters().any(|(_, it)| &**it.kind_name() == other.label(CLUSTER_LABEL));
        if shares_cluster || plan.members.iter().any(|it| *it.container == other.name) {
            let owner = if other.lab().is_empty() {
                "kindlab did not make it".into()
            } else {
                format!("it belongs to lab `{}`", other.lab())
            };
            obstacles
                .push((format!("container `{}` is in the way, and {owner}", other.name), "choose another `--name`"));
        }
    }
    let existing = survey.existing(&plan.lab);
    for network in plan.networks.iter().filter(|it| !existing.subnets.contains_key(&it.engine_name)) {
        if survey.networks.iter().any(|it| it.name == network.engine_name) {
            obstacles.push((
                format!("network `{}` is in the way, and kindlab did not make it", network.engine_name),
                "choose another `--name`",
            ));
        } else if let Some(other) =
            existing.occupied.iter().find(|it| it.contains(&network.ipv4) || network.ipv4.contains(*it))
        {
            obstacles.push((
                format!("subnet `{}` overlaps `{other}`, which the engine or the host's routes use", network.ipv4),
                "choose another `subnet`, or leave it out",
            ));
        }
    }
    let held = survey.own().flat_map(|it| it.host_ports.iter().map(|it| i64::from(*it))).collect_vec();
    for member in plan
        .members
        .iter()
        .filter(|member| is_local && !survey.own().any(|it| it.name == *member.container && it.is_running()))
    {
        for listener in side::listeners(plan, member).iter().filter(|it| !held.contains(&it.host_port)) {
            // A port below 1024 may be the engine's to bind though not ours.
            match listener.try_bind().map_err(|it| it.kind()) {
                Err(AddrInUse) => obstacles.push((
                    format!("host port {}/{} for `{}` is busy", listener.host_port, listener.protocol, member.name),
                    "free the port, or choose another",
                )),
                Err(AddrNotAvailable) => obstacles.push((
                    format!("this machine has no address {}, for `{}`", listener.address, member.name),
                    "listen on another",
                )),
                _ => {}
            }
        }
        let Purpose::Node { cluster, node, .. } = member.purpose else { continue };
        // The engine would make an empty directory in its place. Docker Desktop's paths may be its virtual machine's.
        for mount in plan.cluster(cluster).nodes[node]
            .extra_mounts
            .iter()
            .filter(|it| !it.host_path.exists() && !survey.host.desktop)
        {
            obstacles.push((
                format!("`{}`, to be mounted in `{}`, does not exist", mount.host_path.display(), member.name),
                "create it first",
            ));
        }
    }
    if obstacles.is_empty() {
        return kubeconfig_is_usable(plan, options);
    }
    let error = Error::failed(format!("lab `{lab}` cannot come up on this machine"));
    Err(obstacles.iter().unique().fold(error, |error, (what, hint)| error.detail(format!("{what}\n  hint: {hint}"))))
}

fn kubeconfig_is_usable(plan: &Plan, options: &Options) -> Result<()> {
    let (store, target) = (Store::of(plan.lab.name())?, kubeconfig::target(options.kubeconfig.as_deref()));
    let mut clusters = plan.lab.own_clusters().peekable();
    if clusters.peek().is_some() && !options.is_private {
        let config = kubeconfig::read(&target)?;
        kubeconfig::check_writable(&target)?;
        for (_, cluster) in clusters {
            kubeconfig::check_free(
                &target,
                &config,
                &cluster.kube_context(),
                kubeconfig::read(&store.kubeconfig(cluster.name())).ok().as_ref(),
            )?;
        }
    }
    Ok(())
}
