//! The routes by which nodes and hosts reach the rest of the lab, through their network's gateway.

use crate::{
    archive::File,
    plan::{Member, Plan, Purpose},
    templates,
};
use itertools::Itertools;
use serde_json::json;

/// `ip` commands. Only the lab's own ranges are routed, so the way to the internet stays as it is.
pub fn commands(plan: &Plan, member: &Member) -> Vec<String> {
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
