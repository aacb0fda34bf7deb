//! kindnet's and Calico's part: pod addresses on the loopback interface, and routes to other nodes' pods.

use super::{
    api::{internal_ips, name},
    kubelet::Node,
    pod::Pod,
    process,
};
use crate::{items, text};
use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use std::convert::Infallible;

pub async fn attach(node: &Node, number: u8) -> Result<Vec<String>> {
    let object = node.api.get(&format!("/api/v1/nodes/{}", node.name)).await?;
    let mut addresses = Vec::new();
    for range in items(&object["spec"]["podCIDRs"]) {
        addresses.push(
            text(range).parse::<IpNet>()?.hosts().nth(number.into()).context("the pod range is full")?.to_string(),
        );
    }
    ensure!(!addresses.is_empty(), "the node has no pod range yet");
    process::ip(&addresses.iter().map(|it| format!("address replace {it} dev lo\n")).collect::<String>()).await?;
    Ok(addresses)
}

pub async fn run(pod: &Pod) -> Result<Infallible> {
    let mut mirror = pod.api().await?.follow(["/api/v1/nodes?"]);
    let mut installed = None;
    loop {
        let [nodes] = mirror.next().await;
        let mut routes = String::new();
        for node in nodes.iter().filter(|it| name(it) != pod.node.name) {
            for range in items(&node["spec"]["podCIDRs"]).iter().map(text) {
                if let Some(address) = internal_ips(node).find(|it| it.contains(':') == range.contains(':')) {
                    routes += &format!("route replace {range} via {address}\n");
                }
            }
        }
        if installed.as_ref() != Some(&routes) {
            process::ip(&routes).await?;
            if installed.replace(routes).is_none() {
                pod.node.has_cni.send_replace(true);
                pod.ready().await;
            }
        }
    }
}
