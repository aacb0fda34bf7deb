//! BGP and BFD, as each router sees them, against the sessions that the lab expects.

use super::{
    Cx, Milestone, Outcome, Scope, Step,
    cluster_gates::{node_names, without_networking},
};
use crate::{
    addons::{calico, metallb},
    cluster::vigil::Finding,
    error::{Error, Result},
    lab::{Name, cluster::Labels, selector::selects},
    plan::Plan,
    readiness::Verdict,
    router::{Router, Session, Speaker, State, ask},
};
use itertools::Itertools;
use std::{collections::HashMap, time::Duration};

const POLL: Duration = Duration::from_millis(250);

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for (index, router) in plan.routers.iter().enumerate() {
        let needs = router.sessions.iter().flat_map(|session| match session.speaker {
            Speaker::Router => vec![Milestone::Started(plan.lab.container_name(&session.peer))],
            Speaker::MetalLb { cluster, .. } => vec![
                Milestone::Customised(cluster, metallb::ADDON.name),
                Milestone::RolledOut(cluster, metallb::ADDON.name),
            ],
            Speaker::Calico { cluster } => vec![Milestone::RolledOut(cluster, calico::ADDON.name)],
        });
        let mut step =
            Step::new(Scope::Gate, format!("sessions of {} are up", router.name), move |cx| sessions(cx, index));
        step.precedes_users = clusters(router).all(|it| plan.cluster(it).has_own_networking());
        steps.push(step.needs(needs.chain([Milestone::Started(plan.lab.container_name(&router.name))])));
    }
}

fn clusters(router: &Router) -> impl Iterator<Item = usize> {
    let cluster = |it: &Session| match it.speaker {
        Speaker::MetalLb { cluster, .. } | Speaker::Calico { cluster } => Some(cluster),
        Speaker::Router => None,
    };
    router.sessions.iter().filter_map(cluster).unique()
}

/// Polls a router until `judge` finds nothing missing. FRR has no events to wait on.
pub async fn until(cx: &Cx, router: &Name, judge: impl Fn(&State) -> Vec<Finding>) -> Result<()> {
    let (engine, container) = (cx.engine()?, cx.plan.lab.container_name(router));
    let check = || async {
        Ok(match ask(engine, &container).await? {
            Ok(state) => {
                cx.routers.lock().expect("never poisoned").insert(router.to_string(), state.clone());
                judge(&state)
            }
            Err(reason) => {
                vec![Finding::about(format!("router {router}"), Verdict::Stuck(reason, Duration::from_secs(60)))]
            }
        })
    };
    cx.vigil.poll(POLL, check).await
}

/// The labels that each node has now, by its container's name. Patches and users add some that the file does not show.
pub async fn labels(cx: &Cx, cluster: usize) -> Result<HashMap<Name, Labels>> {
    let nodes = cx.api(cluster).list("/api/v1/nodes", &[]).await?;
    let of = |name: &str| {
        nodes
            .iter()
            .find(|it| it["metadata"]["name"] == name)
            .and_then(|it| serde_json::from_value(it["metadata"]["labels"].clone()).ok())
    };
    let names = node_names(cx, cluster).await?.into_iter();
    names
        .map(|(container, name)| {
            Ok((container, of(&name).ok_or_else(|| Error::transient(format!("Node/{name} does not exist")))?))
        })
        .collect()
}

/// The router's sessions, but for those with nodes that their peer's selectors leave out.
pub async fn expected<'a>(cx: &'a Cx, router: &'a Router) -> Result<Vec<&'a Session>> {
    let mut nodes = HashMap::new();
    for cluster in clusters(router).collect_vec() {
        nodes.extend(labels(cx, cluster).await?);
    }
    let is_selected = |session: &&Session| match session.speaker {
        Speaker::MetalLb { cluster, peer } => cx
            .plan
            .cluster(cluster)
            .metallb
            .iter()
            .all(|it| selects(&it.peers[peer].node_selectors, &nodes[&session.peer])),
        _ => true,
    };
    let expected = router.sessions.iter().filter(is_selected).collect_vec();
    match router.sessions.iter().find(|all| !expected.iter().any(|it| it.speaker == all.speaker)) {
        Some(_) => {
            Err(Error::failed(format!("the `nodeSelectors` of the peer with router `{}` match no node", router.name)))
        }
        None => Ok(expected),
    }
}

async fn sessions(cx: Cx, index: usize) -> Result<Outcome> {
    let router = &cx.plan.routers[index];
    if let Some(outcome) = clusters(router).find_map(|it| without_networking(&cx, it)) {
        return Ok(outcome);
    }
    let expected = expected(&cx, router).await?;
    let subject = |it: &Session| format!("session with {} ({})", it.peer, it.address);
    // A router passes on the networks of those that it is linked to.
    let beyond = cx.plan.lab.networks.iter().filter(|it| {
        !cx.plan.router_member(&router.name).networks.contains(&it.name) && cx.plan.lab.reaches(&it.name, &router.name)
    });
    let beyond = beyond.flat_map(|it| cx.plan.network(&it.name).subnets()).collect_vec();
    until(&cx, &router.name, |state| {
        let routes = beyond.iter().map(|it| {
            Finding::about(
                format!("route to {it}"),
                Verdict::when(state.routes.contains_key(it), || "it is not installed"),
            )
        });
        expected.iter().map(|it| Finding::about(subject(it), state.judge(it))).chain(routes).collect()
    })
    .await?;
    Ok(Outcome::saw(format!("{} BGP, {} BFD", expected.len(), expected.iter().filter(|it| it.bfd.is_some()).count())))
}
