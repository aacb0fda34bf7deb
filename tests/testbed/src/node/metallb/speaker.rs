//! The speaker: answers ARP for L2 addresses, and tells FRR what to announce.

use super::{collection, frr, ranges, selects};
use crate::node::{
    api::{name, ready_endpoints},
    pod::Pod,
    process,
};
use crate::{items, text};
use anyhow::Result;
use serde_json::{Value, json};
use std::{collections::BTreeSet, convert::Infallible, net::IpAddr};

pub async fn run(pod: &Pod) -> Result<Infallible> {
    let native = pod.variable("METALLB_BGP_TYPE") != "frr-k8s";
    let own = ["ipaddresspools", "l2advertisements", "bgpadvertisements", "bgppeers", "bfdprofiles"].map(collection);
    let paths = [
        "/api/v1/services?",
        "/apis/discovery.k8s.io/v1/endpointslices?",
        "/api/v1/nodes?",
        &own[0],
        &own[1],
        &own[2],
        &own[3],
        &own[4],
    ];
    let mut mirror = pod.api().await?.follow(paths);
    pod.ready().await;
    let (mut held, mut bgp, mut native_daemons) = (BTreeSet::new(), frr::Speaker::default(), None);
    let mut reported = BTreeSet::new();
    loop {
        let [services, slices, nodes, pools, l2_advertisements, bgp_advertisements, peers, profiles] =
            mirror.next().await;
        let has_profile = |peer: &Value| {
            peer["spec"].get("bfdProfile").is_none_or(|wanted| profiles.iter().any(|it| name(it) == wanted))
        };
        if (native && !profiles.is_empty()) || !peers.iter().all(has_profile) {
            process::log(pod.log_path(), "failed to parse the configuration: bad BFD profile");
            continue;
        }
        let speaks = |node: &&Value| {
            pod.has_argument("--ignore-exclude-lb")
                || node["metadata"]["labels"].get("node.kubernetes.io/exclude-from-external-load-balancers").is_none()
        };
        let (mut answered, mut announced, mut led) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for service in services.iter().filter(|it| ready_endpoints(it, &slices).next().is_some()) {
            let is_local = |node: &&Value| {
                service["spec"]["externalTrafficPolicy"] != "Local"
                    || ready_endpoints(service, &slices).any(|(_, it)| it["nodeName"] == name(node))
            };
            for address in items(&service["status"]["loadBalancer"]["ingress"])
                .iter()
                .filter_map(|it| text(&it["ip"]).parse::<IpAddr>().ok())
            {
                let Some(pool) =
                    pools.iter().find(|it| ranges(it).any(|(first, last)| (first..=last).contains(&address)))
                else {
                    continue;
                };
                let candidates = || nodes.iter().filter(speaks).filter(is_local);
                let elected =
                    candidates().rfind(|node| l2_advertisements.iter().any(|it| covers(it, pool, node, service)));
                if elected.is_some_and(|it| name(it) == pod.node.name) {
                    answered.insert(address);
                    led.insert((text(&service["metadata"]["namespace"]).to_owned(), name(service).to_owned()));
                }
                for node in candidates().filter(|it| name(it) == pod.node.name) {
                    let matching = bgp_advertisements.iter().filter(|it| covers(it, pool, node, service));
                    announced.extend(matching.flat_map(|it| frr::routes(&it["spec"], address, &peers)));
                }
            }
        }
        let added = answered.difference(&held).map(|it| {
            format!("address replace {it} dev eth0 preferred_lft 0 {}\n", if it.is_ipv6() { "nodad" } else { "" })
        });
        process::ip(
            &added
                .chain(
                    held.difference(&answered).map(|it| format!("address del {} dev eth0\n", ipnet::IpNet::from(*it))),
                )
                .collect::<String>(),
        )
        .await?;
        // Gratuitous ARP, as MetalLB sends, for neighbours that asked too early or know an earlier holder.
        for address in answered.difference(&held).filter(|it| it.is_ipv4()).map(IpAddr::to_string) {
            tokio::spawn(async move {
                process::feed(&["busybox", "arping", "-U", "-c", "1", "-I", "eth0", "-s", &address, &address], "").await
            });
        }
        held = answered;
        for service in led.symmetric_difference(&reported) {
            if let Err(error) = report(pod, service, led.contains(service)).await {
                process::log(pod.log_path(), &format!("{error:#}"));
            }
        }
        reported = led;

        let Some(node) = nodes.iter().find(|it| name(it) == pod.node.name) else { continue };
        let peers: Vec<_> = peers.iter().filter(|it| selects(&it["spec"]["nodeSelectors"], node)).collect();
        if native && !peers.is_empty() && native_daemons.is_none() {
            native_daemons = Some(frr::start(pod).await?);
        } else if !native {
            pod.node.has_frr.subscribe().wait_for(|it| *it).await?;
        }
        bgp.configure(&peers, &profiles, &announced).await?;
    }
}

/// Keeps the ServiceL2Status of a Service that this node answers for, or no longer does.
async fn report(pod: &Pod, (namespace, service): &(String, String), leads: bool) -> Result<Value> {
    let (api, all) = (pod.api().await?, "/apis/metallb.io/v1beta1/namespaces/metallb-system/servicel2statuses");
    let name = format!("l2-{namespace}-{service}-{}", pod.node.name);
    if !leads {
        return api.call("DELETE", &format!("{all}/{name}"), &Value::Null).await;
    }
    let mut object = json!({"apiVersion": "metallb.io/v1beta1", "kind": "ServiceL2Status", "metadata": {"name": name}});
    api.create(all, &object).await?;
    object["metadata"] = api.get(&format!("{all}/{name}")).await?["metadata"].take();
    object["status"] = json!({"node": pod.node.name, "serviceName": service, "serviceNamespace": namespace});
    api.call("PUT", &format!("{all}/{name}/status"), &object).await
}

fn covers(advertisement: &Value, pool: &Value, node: &Value, service: &Value) -> bool {
    let spec = &advertisement["spec"];
    let (named, selectors) = (items(&spec["ipAddressPools"]), &spec["ipAddressPoolSelectors"]);
    let by_label = (named.is_empty() || !items(selectors).is_empty()) && selects(selectors, pool);
    (by_label || named.contains(&pool["metadata"]["name"]))
        && selects(&spec["nodeSelectors"], node)
        && selects(&spec["serviceSelectors"], service)
}
