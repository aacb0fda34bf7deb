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
use serde_json::Value;
use std::{convert::Infallible, net::Ipv4Addr};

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

/// Nothing for a node on the same network. For one in another rack, the words that route through a VXLAN to it.
async fn tunnel(nodes: &[Value], own: &str, other: &Value) -> Result<String> {
    let own = nodes.iter().find(|it| name(it) == own).context("the node is not registered")?;
    let rack = |node: &Value| node["metadata"]["labels"]["kindlab.io/network"].clone();
    if rack(own) == rack(other) {
        return Ok(String::new());
    }
    let address =
        |node| internal_ips(node).find_map(|it| it.parse::<Ipv4Addr>().ok()).context("a node has no IPv4 address");
    let (local, remote) = (address(own)?, address(other)?);
    let id = local.to_bits().wrapping_add(remote.to_bits()) & 0xff_ffff;
    if !std::path::Path::new(&format!("/sys/class/net/vx{id}")).exists() {
        // Like Calico's, the tunnel has an address from the pod range, so that replies take it too.
        let Ok(range) = text(&own["spec"]["podCIDR"]).parse::<IpNet>() else { return Ok("dev eth0 onlink".into()) };
        let end = range.hosts().nth(250).context("the pod range is too small")?;
        let link = format!("link add vx{id} up type vxlan id {id} local {local} remote {remote} dstport 4789");
        process::ip(&format!("{link}\naddress add {end} dev vx{id}\n")).await?;
    }
    Ok(format!("dev vx{id} onlink"))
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
                    routes += &format!(
                        "route replace {range} via {address} {}\n",
                        tunnel(&nodes, &pod.node.name, node).await?
                    );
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
