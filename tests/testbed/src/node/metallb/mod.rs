//! MetalLB's part, played from its applied objects.

mod controller;
mod frr;
mod speaker;
mod webhook;

pub use {controller::run as controller, speaker::run as speaker};

use super::pod::Pod;
use crate::{items, text};
use anyhow::Result;
use serde_json::Value;
use std::{convert::Infallible, net::IpAddr};

/// Either of the two workloads that run frr-k8s's image.
pub async fn frr_k8s(pod: &Pod) -> Result<Infallible> {
    if pod.container()["name"] == "frr-k8s-statuscleaner" {
        return webhook::serve(pod, &webhook::FRR_K8S).await;
    }
    let _daemons = frr::start(pod).await?;
    pod.node.has_frr.send_replace(true);
    pod.ready().await;
    std::future::pending().await
}

fn collection(resource: &str) -> String {
    let version = if resource == "bgppeers" { "v1beta2" } else { "v1beta1" };
    format!("/apis/metallb.io/{version}/namespaces/metallb-system/{resource}?")
}

/// The first and last address of each of a pool's ranges.
fn ranges(pool: &Value) -> impl Iterator<Item = (IpAddr, IpAddr)> {
    items(&pool["spec"]["addresses"]).iter().filter_map(|range| match text(range).split_once('-') {
        Some((first, last)) => Some((first.trim().parse().ok()?, last.trim().parse().ok()?)),
        None => text(range).parse::<ipnet::IpNet>().ok().map(|net| (net.network(), net.broadcast())),
    })
}

/// Whether any of the label selectors matches the object. No selector matches everything.
fn selects(selectors: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    let holds = |rule: &Value| {
        let value = &labels[text(&rule["key"])];
        match text(&rule["operator"]) {
            "In" => items(&rule["values"]).contains(value),
            "NotIn" => !items(&rule["values"]).contains(value),
            "Exists" => !value.is_null(),
            _ => value.is_null(),
        }
    };
    let matches = |selector: &Value| {
        selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
            && items(&selector["matchExpressions"]).iter().all(holds)
    };
    items(selectors).is_empty() || items(selectors).iter().any(matches)
}
