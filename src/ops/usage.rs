//! How to use a lab that has come up.

use crate::steps::Run;
use itertools::Itertools;

pub fn of(run: &Run) -> Vec<(String, String)> {
    let (lab, mut lines) = (&run.plan.lab, Vec::new());
    let flag = run.options.kubeconfig.as_ref().map_or(String::new(), |it| format!(" --kubeconfig {}", it.display()));
    // Elsewhere the engine's networks are inside a virtual machine or a namespace.
    let sees_networks = cfg!(target_os = "linux")
        && !run.host.rootless
        && !run.host.desktop
        && run.engine.as_ref().is_some_and(|it| it.is_local());
    for cluster in &lab.clusters {
        lines.push((
            format!("cluster {}", cluster.name()),
            format!("kubectl{flag} --context {} get nodes", cluster.kube_context()),
        ));
        for (metallb, pool) in
            cluster.metallb.iter().flat_map(|metallb| metallb.pools.iter().map(move |it| (metallb, it)))
        {
            let reach = match metallb.is_l2(pool) {
                _ if cluster.context.is_some() => "",
                true if sees_networks => ", which this machine can reach",
                _ => ", which this machine reaches through `kindlab forward`",
            };
            lines.push((format!("pool {}", pool.name), format!("{}{reach}", pool.addresses.iter().join(" and "))));
        }
    }
    let exec = |router: &crate::router::Router| {
        (format!("router {}", router.name), format!("kindlab exec --name {} {} -- vtysh", lab.name(), router.name))
    };
    lines.extend(run.plan.routers.iter().take(8).map(exec));
    lines.extend(
        lab.registry
            .as_ref()
            .and_then(|it| it.local_port())
            .map(|port| ("registry".into(), format!("docker push localhost:{port}/IMAGE"))),
    );
    lines.push(("remove it".into(), format!("kindlab down {}", lab.name())));
    lines
}
