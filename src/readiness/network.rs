//! Services, their endpoints, and Ingresses.

use super::Verdict;
use crate::json::Json;
use serde_json::Value;

pub fn service(service: &Value) -> Verdict {
    match service["spec"]["type"].text() {
        "ExternalName" => Verdict::Ready,
        _ if service["spec"]["clusterIP"].text().is_empty() => Verdict::waiting("it has no cluster IP"),
        "LoadBalancer" => ingress(service),
        _ => Verdict::Ready,
    }
}

pub fn ingress(object: &Value) -> Verdict {
    let entries = object["status"]["loadBalancer"]["ingress"].items();
    Verdict::when(
        entries.iter().any(|it| !it["ip"].text().is_empty() || !it["hostname"].text().is_empty()),
        || "it has no load balancer address",
    )
}

pub fn endpoint_slice(slice: &Value) -> Verdict {
    // Unset, `ready` and `serving` are true. `publishNotReadyAddresses` forces `ready`, but not `serving`.
    let usable = |it: &Value| {
        it["conditions"]["ready"] != false
            && it["conditions"]["serving"] != false
            && it["conditions"]["terminating"] != true
    };
    Verdict::when(slice["endpoints"].items().iter().any(usable), || "it has no ready endpoint")
}
