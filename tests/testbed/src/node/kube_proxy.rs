//! kube-proxy's part: Services as nftables rules.

use super::{api::ready_endpoints, pod::Pod, process};
use crate::{items, text};
use anyhow::Result;
use serde_json::Value;
use std::convert::Infallible;

pub async fn run(pod: &Pod) -> Result<Infallible> {
    let mut mirror = pod.api().await?.follow(["/api/v1/services?", "/apis/discovery.k8s.io/v1/endpointslices?"]);
    let mut installed = None;
    loop {
        let [services, slices] = mirror.next().await;
        let rules: String = services.iter().map(|service| rules(service, &slices, &pod.node.name)).collect();
        if installed.as_ref() == Some(&rules) {
            continue;
        }
        // With no default route, a connection to a Service needs a route of its own before it can be translated.
        let cluster_ips =
            services.iter().flat_map(|it| items(&it["spec"]["clusterIPs"])).map(text).filter(|it| *it != "None");
        process::ip(&cluster_ips.map(|it| format!("route replace {it} dev eth0\n")).collect::<String>()).await?;
        let table = format!(
            "table inet services\ndelete table inet services\ntable inet services {{\nchain services {{\n{rules}}}\n\
             chain prerouting {{ type nat hook prerouting priority -90; jump services; }}\n\
             chain output {{ type nat hook output priority -90; jump services; }}\n\
             chain postrouting {{ type nat hook postrouting priority 110; oifname != lo ct status dnat masquerade; }}\n\
             chain forward {{ type filter hook forward priority 0; ct state invalid drop; }}\n}}\n"
        );
        process::feed(&["nft", "-f", "-"], &table).await?;
        if installed.replace(rules).is_none() {
            pod.ready().await;
        }
    }
}

fn rules(service: &Value, slices: &[Value], node: &str) -> String {
    let ingress = items(&service["status"]["loadBalancer"]["ingress"]).iter().map(|it| &it["ip"]);
    let addresses: Vec<_> =
        items(&service["spec"]["clusterIPs"]).iter().chain(ingress).map(text).filter(|it| *it != "None").collect();
    let mut rules = String::new();
    for port in items(&service["spec"]["ports"]) {
        let protocol = text(&port["protocol"]).to_lowercase();
        for (slice, endpoint) in ready_endpoints(service, slices) {
            let Some(target) = items(&slice["ports"]).iter().find(|it| text(&it["name"]) == text(&port["name"])) else {
                continue;
            };
            let pod = text(&endpoint["addresses"][0]);
            let (family, version, pod) =
                if pod.contains(':') { ("ip6", "ipv6", format!("[{pod}]")) } else { ("ip", "ipv4", pod.into()) };
            let translate = format!("dnat {family} to {pod}:{}", target["port"]);
            for address in addresses.iter().filter(|it| it.contains(':') == (family == "ip6")) {
                let is_external = !items(&service["spec"]["clusterIPs"]).iter().any(|it| it == address);
                if is_external && service["spec"]["externalTrafficPolicy"] == "Local" && endpoint["nodeName"] != node {
                    continue;
                }
                rules += &format!("{family} daddr {address} {protocol} dport {} {translate}\n", port["port"]);
            }
            if let Some(node_port) = port.get("nodePort") {
                rules +=
                    &format!("meta nfproto {version} fib daddr type local {protocol} dport {node_port} {translate}\n");
            }
        }
    }
    rules
}
