//! `doctor`: whether this machine can run a lab, and the command that fixes each finding.

use super::{Lab, preflight, survey::Survey};
use crate::{
    error::Error,
    lab::versions::Minor,
    plan::{Plan, Purpose},
    steps::Options,
};
use indicatif::HumanBytes;
use serde::Serialize;
use std::fmt;

const GIB: u64 = 1 << 30;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub ok: bool,
    pub found: String,
    /// Set when it is not ok.
    pub fix: Option<String>,
}

impl Check {
    fn new(name: &'static str, ok: bool, found: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { name, ok, found: found.into(), fix: (!ok).then(|| fix.into()) }
    }

    fn failed(name: &'static str, error: &Error) -> Self {
        Self::new(
            name,
            false,
            itertools::join([error.to_string()].iter().chain(error.details()), "\n"),
            error.hints().join("; "),
        )
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.found)?;
        self.fix.iter().filter(|it| !it.is_empty()).try_for_each(|fix| write!(f, "\n  fix: {fix}"))
    }
}

pub async fn doctor(lab: &Lab, options: &Options) -> Vec<Check> {
    let survey = match Survey::take(&lab.spec, false).await {
        Ok(survey) => survey,
        Err(error) => return vec![Check::failed("engine", &error)],
    };
    let mut checks = Vec::from_iter(survey.engine.as_ref().map(|engine| {
        let version = engine.api_version();
        Check::new(
            "engine",
            version >= (1, 41),
            format!("{} at {}, API {}.{}", survey.host.provider(), engine.address, version.0, version.1),
            "upgrade to Docker 20.10 or Podman 4",
        )
    }));
    let name = "names, ports, subnets, mounts and kubeconfig";
    match Plan::new(&lab.spec, &survey.existing(&lab.spec)) {
        Ok(plan) => {
            checks.extend(quick(&plan, &survey));
            checks.push(
                preflight::machine(&plan, &survey, options)
                    .map_or_else(|error| Check::failed(name, &error), |()| Check::new(name, true, "all are free", "")),
            );
        }
        Err(error) => checks.push(Check::failed(name, &error)),
    }
    checks
}

/// The checks that cost nothing. They are estimates, so `up` only warns of them.
pub fn quick(plan: &Plan, survey: &Survey) -> Vec<Check> {
    let (host, mut checks) = (&survey.host, Vec::new());
    let nodes = plan.members.iter().filter(|it| matches!(it.purpose, Purpose::Node { .. }));
    let new = nodes.clone().filter(|node| !survey.own().any(|it| it.name == *node.container && it.is_running())).count()
        as u64;
    let Some(engine) = survey.engine.as_ref().filter(|_| new > 0) else { return checks };
    let needs_v2 = nodes.clone().any(|it| Minor::of(&it.image) >= Some(Minor(35)));
    let found = if host.cgroup_v2 { "v2" } else { "v1, which the kubelet refuses from Kubernetes 1.35" };
    checks.push(Check::new(
        "cgroups",
        host.cgroup_v2 || !needs_v2,
        found,
        "boot with `systemd.unified_cgroup_hierarchy=1`, or set `kubernetes: 1.34`",
    ));
    // Elsewhere this machine's kernel is not the one that runs the nodes.
    let shares_kernel = engine.is_local() && !host.desktop;
    let read = |path: &str| std::fs::read_to_string(path).ok().filter(|_| shares_kernel);
    let all = new
        + survey
            .containers
            .iter()
            .filter(|it| it.is_running() && !it.label(crate::node::container::ROLE_LABEL).is_empty())
            .count() as u64;
    for (name, per_node, advised) in
        [("fs.inotify.max_user_instances", 32, 512), ("fs.inotify.max_user_watches", 4096, 524_288)]
    {
        let limit = read(&format!("/proc/sys/{}", name.replace('.', "/"))).and_then(|it| it.trim().parse::<u64>().ok());
        checks.extend(limit.map(|it| {
            Check::new(
                name,
                it >= per_node * all,
                format!("{it}, for {all} nodes"),
                format!("sudo sysctl {name}={}", advised.max(per_node * all * 2)),
            )
        }));
    }
    let available = read("/proc/meminfo").and_then(|it| {
        it.lines().find_map(|it| it.strip_prefix("MemAvailable:")?.trim().trim_end_matches(" kB").parse::<u64>().ok())
    });
    let (memory, wanted) = (available.map_or(host.memory as u64, |it| it << 10), GIB / 2 + new * GIB / 4);
    checks.push(Check::new(
        "memory",
        memory >= wanted,
        format!("{} free, {} wanted", HumanBytes(memory), HumanBytes(wanted)),
        "`kindlab stop` another lab, or give the engine more memory",
    ));
    #[cfg(unix)]
    if let Some(disk) = rustix::fs::statvfs(&host.data_directory).ok().filter(|_| shares_kernel) {
        let (free, wanted) = (disk.f_bavail * disk.f_frsize, new * 2 * GIB);
        checks.push(Check::new(
            "disk",
            free >= wanted,
            format!("{} free in {}, {} wanted", HumanBytes(free), host.data_directory, HumanBytes(wanted)),
            "docker system prune",
        ));
    }
    if let Some(is_loopback) = host.proxy.is_on_loopback() {
        let found = if is_loopback {
            "it is on loopback, which inside a node is the node itself"
        } else {
            "nodes get it, with the lab's own addresses excepted"
        };
        checks.push(Check::new("proxy", !is_loopback, found, "export HTTPS_PROXY=http://ADDRESS-OF-THIS-MACHINE:PORT"));
    }
    checks
}
