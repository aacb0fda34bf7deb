//! The controller: the `memberlist` Secret, the webhook, and addresses for Services.

use super::{collection, ranges, selects, webhook};
use crate::node::{
    api::{Api, name},
    pod::Pod,
};
use crate::{items, text};
use anyhow::Result;
use ipnet::{IpAddrRange, Ipv4AddrRange, Ipv6AddrRange};
use serde_json::{Value, json};
use std::{collections::HashSet, convert::Infallible, net::IpAddr};

pub async fn run(pod: &Pod) -> Result<Infallible> {
    let api = pod.api().await?;
    api.create(
        "/api/v1/namespaces/metallb-system/secrets",
        &json!({"metadata": {"name": "memberlist"}, "stringData": {"secretkey": "made-by-the-controller"}}),
    )
    .await?;
    tokio::select! { ended = webhook::serve(pod, &webhook::METALLB) => ended, ended = allocate(&api) => ended }
}

async fn allocate(api: &Api) -> Result<Infallible> {
    let mut mirror = api.follow(["/api/v1/services?", &collection("ipaddresspools")]);
    loop {
        let [services, pools] = mirror.next().await;
        let assigned = |service: &Value| items(&service["status"]["loadBalancer"]["ingress"]).to_vec();
        let used: HashSet<IpAddr> =
            services.iter().flat_map(assigned).filter_map(|it| text(&it["ip"]).parse().ok()).collect();
        let mut wanting = services.iter().filter(|it| it["spec"]["type"] == "LoadBalancer" && assigned(it).is_empty());
        // One at a time: the next waits for the event that shows this address as used.
        let Some((service, addresses)) =
            wanting.find_map(|service| Some((service, pools.iter().find_map(|pool| choose(service, pool, &used))?)))
        else {
            continue;
        };
        let path =
            format!("/api/v1/namespaces/{}/services/{}/status", text(&service["metadata"]["namespace"]), name(service));
        let mut service = service.clone();
        service["status"]["loadBalancer"]["ingress"] = addresses.iter().map(|it| json!({"ip": it})).collect();
        if let Err(error) = api.call("PUT", &path, &service).await {
            mirror.retry(error).await;
        }
    }
}

/// A free address of the pool for each of the Service's families.
fn choose(service: &Value, pool: &Value, used: &HashSet<IpAddr>) -> Option<Vec<IpAddr>> {
    let (spec, limits) = (&pool["spec"], &pool["spec"]["serviceAllocation"]);
    let asked = service["metadata"]["annotations"]["metallb.io/address-pool"]
        .as_str()
        .map_or(spec["autoAssign"] != false, |it| it == name(pool));
    let namespaces = items(&limits["namespaces"]);
    if !asked
        || !selects(&limits["serviceSelectors"], service)
        || !(namespaces.is_empty() || namespaces.contains(&service["metadata"]["namespace"]))
    {
        return None;
    }
    let wanted = service["metadata"]["annotations"]["metallb.io/loadBalancerIPs"].as_str();
    let usable = |address: &IpAddr| {
        !used.contains(address)
            && wanted.is_none_or(|it| it.split(',').any(|it| it.parse() == Ok(*address)))
            && !matches!(address, IpAddr::V4(it) if spec["avoidBuggyIPs"] == true && [0, 255].contains(&it.octets()[3]))
    };
    let of_family = |family: &Value| {
        let all = ranges(pool).filter_map(|range| match range {
            (IpAddr::V4(first), IpAddr::V4(last)) if family == "IPv4" => {
                Some(IpAddrRange::from(Ipv4AddrRange::new(first, last)))
            }
            (IpAddr::V6(first), IpAddr::V6(last)) if family == "IPv6" => {
                Some(IpAddrRange::from(Ipv6AddrRange::new(first, last)))
            }
            _ => None,
        });
        all.flatten().find(usable)
    };
    items(&service["spec"]["ipFamilies"]).iter().map(of_family).collect()
}
