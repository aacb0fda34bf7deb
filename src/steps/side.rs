//! The containers beside the nodes: routers, hosts, balancers and registries.
//!
//! All but a registry hold no state, so one whose settings have changed is simply replaced.

use super::{Cx, Milestone, Outcome, Run, Scope, Step};
use crate::{
    archive::{self, File},
    cluster::apply::Action,
    digest::sha256,
    engine::{Container, Listener, Spec},
    error::Result,
    node::{container, registry},
    plan::{Member, Plan, Purpose, routes, settings},
    protocol::Protocol,
};
use serde_json::json;

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (index, member) in plan.members.iter().enumerate().filter(|(_, it)| !matches!(it.purpose, Purpose::Node { .. }))
    {
        let step = Step::new(Scope::Machine, format!("start {} {}", member.purpose.word(), member.name), move |cx| {
            start(cx, index)
        });
        steps.push(
            step.needs([Milestone::Pulled(member.image.clone())]).reaches(Milestone::Started(member.container.clone())),
        );
    }
}

pub fn listeners(plan: &Plan, member: &Member) -> Vec<Listener> {
    match member.purpose {
        Purpose::Node { cluster, node, .. } => container::listeners(&plan.nodes(cluster)[node]),
        Purpose::Balancer { cluster } => vec![container::api_listener(plan.cluster(cluster))],
        Purpose::Registry(None) => {
            let port = plan.lab.registry.as_ref().and_then(|it| it.local_port());
            Vec::from_iter(port.map(|it| Listener {
                address: [127, 0, 0, 1].into(),
                host_port: it.into(),
                container_port: registry::PORT,
                protocol: Protocol::Tcp,
            }))
        }
        _ => Vec::new(),
    }
}

/// The container, labelled with a digest of all that it is made from, and its files.
pub fn describe(run: &Run, member: &Member) -> Result<(Spec, Vec<File>)> {
    let (plan, mut spec) = (&run.plan, settings::spec(&run.plan, member));
    let has_ipv6 = member.attachments[0].ipv6.is_some();
    if has_ipv6 {
        spec.enable_ipv6();
    }
    spec.listeners = listeners(plan, member);
    let files = match &member.purpose {
        Purpose::Router(index) => {
            // FRR's daemons refuse to start without SYS_ADMIN.
            spec.body["HostConfig"]["CapAdd"] = json!(["NET_ADMIN", "NET_RAW", "SYS_ADMIN"]);
            spec.sysctl("net.ipv4.ip_forward", 1);
            // By default only addresses are hashed, and one client would always reach one node.
            spec.sysctl("net.ipv4.fib_multipath_hash_policy", 1);
            // A reply may come back over another link. Loose beats strict, which an interface may have from the host.
            spec.sysctl("net.ipv4.conf.all.rp_filter", 2);
            if plan.routers[*index].extra.is_some() {
                spec.body["Cmd"] = json!([
                    "sh",
                    "-c",
                    "vtysh --dryrun --inputfile /etc/frr/frr.conf && exec /usr/lib/frr/docker-start"
                ]);
            }
            plan.routers[*index].files()
        }
        Purpose::Host => {
            spec.body["HostConfig"]["CapAdd"] = json!(["NET_ADMIN"]);
            // Beside the nodes it must keep using the router. Only with forwarding does `all` beat an interface's setting.
            spec.sysctl("net.ipv4.ip_forward", 1);
            spec.sysctl("net.ipv4.conf.all.accept_redirects", 0);
            let script = routes::commands(plan, member).into_iter().chain(["while :; do sleep 86400; done".into()]);
            json_patch::merge(
                &mut spec.body,
                &json!({"Entrypoint": ["sh", "-ec", itertools::join(script, "\n")], "StopSignal": "SIGKILL"}),
            );
            Vec::new()
        }
        Purpose::Balancer { cluster } => {
            vec![container::balancer(&mut spec, &plan.control_planes(*cluster), &run.host, &settings::direct(plan))]
        }
        Purpose::Registry(upstream) => {
            spec.body["Volumes"] = json!({registry::STORAGE: {}});
            spec.environment(run.host.proxy.environment(std::iter::empty()));
            let authorities = plan.lab.registry.iter().flat_map(registry::authority_files);
            authorities.chain([registry::server_config(upstream.as_deref())]).collect()
        }
        Purpose::Node { .. } => unreachable!("nodes are booted by their own step"),
    };
    if !matches!(member.purpose, Purpose::Host) {
        // These exit with 0 when the engine stops, which `on-failure` would not bring back.
        spec.body["HostConfig"]["RestartPolicy"] = json!({"Name": "unless-stopped"});
    }
    let digest = sha256([json!([spec.body, spec.networks]).to_string().into_bytes(), archive::pack(&files)?].concat());
    spec.label(settings::SETTINGS_LABEL, &digest[..16]);
    Ok((spec, files))
}

pub fn is_current(container: &Container, spec: &Spec) -> bool {
    spec.body["Labels"][settings::SETTINGS_LABEL] == container.label(settings::SETTINGS_LABEL)
}

async fn start(cx: Cx, index: usize) -> Result<Outcome> {
    let (engine, member) = (cx.engine()?, &cx.plan.members[index]);
    let (name, (spec, files)) = (&member.container, describe(&cx, member)?);
    // A registry would lose its images, and a balancer the port that kubeconfigs name.
    let stays =
        cx.mode == super::Mode::Resume || matches!(member.purpose, Purpose::Registry(_) | Purpose::Balancer { .. });
    let found = cx.found.get(&**name);
    let action = match found {
        Some(it) if !it.is_new() && (stays || is_current(it, &spec)) => return resume(&cx, it).await,
        Some(_) if stays => Action::Created,
        Some(old) => {
            cx.expect_to_stop(old);
            engine.remove(name).await?;
            Action::Changed
        }
        None => Action::Created,
    };
    engine.create(&spec).await?;
    if !files.is_empty() {
        engine.upload(name, &files).await?;
    }
    engine.start(name).await?;
    Ok(Outcome::did(action, format!("container {name}")))
}

/// Makes a container that exists run.
pub async fn resume(cx: &Cx, container: &Container) -> Result<Outcome> {
    match container {
        it if it.is_running() => return Ok(Outcome::default()),
        it if it.is_paused() => cx.engine()?.set_paused(&it.name, false).await?,
        it => cx.engine()?.start(&it.name).await?,
    }
    Ok(Outcome::did(Action::Changed, format!("container {}", container.name)))
}
