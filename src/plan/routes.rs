//! The routes by which nodes and hosts reach the rest of the lab. Only the lab's own ranges are routed, so the way to the
//! internet stays as it is.

use crate::{
    archive::File,
    plan::{Member, Plan, Purpose},
    templates,
};
use itertools::Itertools;
use serde_json::json;

const CHAIN: &str = "KINDLAB-MESH";

/// Lines of shell.
pub fn commands(plan: &Plan, member: &Member) -> Vec<String> {
    let mut commands = through_gateway(plan, member);
    if let Purpose::Node { cluster, .. } = member.purpose {
        commands.extend(to_peers(plan, cluster));
        commands.extend(
            (entrance(plan, cluster).name == member.name).then(|| from_peers(plan, cluster)).into_iter().flatten(),
        );
    }
    commands
}

fn through_gateway(plan: &Plan, member: &Member) -> Vec<String> {
    let own = &member.networks[0];
    let Some(gateway) = plan.lab.gateway(own).and_then(|it| plan.router_member(it).on(own)) else { return Vec::new() };
    let networks = plan.networks.iter().filter(|it| it.name != *own).flat_map(|it| it.subnets());
    let pools = plan.bgp_pools().into_iter().filter(|_| member.purpose == Purpose::Host);
    let has_ipv6 = member
        .purpose
        .cluster()
        .is_none_or(|it| plan.cluster(it).networking.ip_family != crate::lab::cluster::IpFamily::Ipv4);
    let ranges = networks.chain(pools).filter(|it| has_ipv6 || it.addr().is_ipv4());
    ranges.filter_map(|range| Some(format!("ip route replace {range} via {}", gateway.like(range.addr())?))).collect()
}

/// The node through which other clusters reach this one. Only its CNI knows which node has which pod.
fn entrance(plan: &Plan, cluster: usize) -> &Member {
    plan.member(&plan.control_planes(cluster)[0].name).expect("a node is a member")
}

fn to_peers(plan: &Plan, cluster: usize) -> impl Iterator<Item = String> {
    let family = plan.cluster(cluster).networking.ip_family;
    plan.lab.peers_of(cluster).flat_map(move |peer| {
        let (ranges, gateway) = (plan.cluster(peer).ranges(), entrance(plan, peer).attachments[0]);
        let ranges = ranges.filter(move |it| family.has(it.addr()));
        ranges.filter_map(move |range| Some(format!("ip route replace {range} via {}", gateway.like(range.addr())?)))
    })
}

/// Replies must come back the same way: kube-proxy drops a connection of which it sees only one direction.
fn from_peers(plan: &Plan, cluster: usize) -> Vec<String> {
    let nodes = plan.lab.peers_of(cluster).flat_map(|it| plan.nodes(it)).flat_map(|it| it.addresses).collect_vec();
    let rules = plan.cluster(cluster).networking.pod_subnet.0.iter().filter_map(|pods| {
        let sources = nodes.iter().filter(|it| it.is_ipv4() == pods.addr().is_ipv4()).join(",");
        let nat = format!("{} --wait --table nat", if pods.addr().is_ipv4() { "iptables" } else { "ip6tables" });
        (!sources.is_empty()).then(|| {
            [
                format!("{nat} --flush {CHAIN} 2>/dev/null || {nat} --new-chain {CHAIN}"),
                format!("{nat} --append {CHAIN} --source {sources} --destination {pods} --jump MASQUERADE"),
                format!(
                    "{nat} --check POSTROUTING --jump {CHAIN} 2>/dev/null || {nat} --append POSTROUTING --jump {CHAIN}"
                ),
            ]
        })
    });
    rules.flatten().collect()
}

pub const SCRIPT: &str = "/kind/kindlab-routes.sh";

/// The script, and a unit that runs it whenever the node boots.
pub fn node_files(commands: &[String]) -> [File; 3] {
    let unit = "/etc/systemd/system/kindlab-routes.service";
    [
        File::public(SCRIPT, commands.iter().map(|it| format!("{it}\n")).join("")),
        File::public(unit, templates::render("routes.service", &json!({"script": SCRIPT}))),
        File::link("/etc/systemd/system/multi-user.target.wants/kindlab-routes.service", unit),
    ]
}
