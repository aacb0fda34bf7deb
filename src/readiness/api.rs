//! Nodes, claims, and the API server's own kinds.

use super::{Conditions, Verdict, describe};
use crate::json::Json;
use serde_json::Value;

pub fn node(node: &Value) -> Verdict {
    let conditions = Conditions::of(node);
    let network =
        conditions.with("NetworkUnavailable", "True").map_or(Verdict::Ready, |it| Verdict::Waiting(describe(it)));
    let pressures = conditions
        .all
        .iter()
        .filter(|it| it["type"].text().ends_with("Pressure") && it["status"] == "True")
        .map(describe);
    let taints = node["spec"]["taints"].items().iter().map(|it| format!("taint {}", it["key"].text()));
    Verdict::worst([conditions.require("Ready"), network])
        .map_reason(|reason| itertools::join([reason].into_iter().chain(pressures).chain(taints), "; "))
}

pub fn namespace(namespace: &Value) -> Verdict {
    match namespace["status"]["phase"].text() {
        "Terminating" => Verdict::Failed("it is being deleted".into()),
        phase => Verdict::when(phase == "Active", || "it is not active yet"),
    }
}

pub fn claim(claim: &Value) -> Verdict {
    match claim["status"]["phase"].text() {
        "Lost" => Verdict::Failed("it lost its volume".into()),
        phase => Verdict::when(phase == "Bound", || "it is not bound to a volume"),
    }
}

pub fn definition(definition: &Value) -> Verdict {
    let conditions = Conditions::of(definition);
    conditions
        .with("NamesAccepted", "False")
        .map_or_else(|| conditions.require("Established"), |it| Verdict::Failed(describe(it)))
}

pub fn signing_request(request: &Value) -> Verdict {
    // These conditions are never false, and older clients leave their status out.
    let has = |name| Conditions::of(request).get(name);
    match (has("Denied").or(has("Failed")), has("Approved")) {
        (Some(refusal), _) => Verdict::Failed(describe(refusal)),
        (None, None) => Verdict::waiting("it is not approved yet"),
        (None, Some(_)) => {
            Verdict::when(!request["status"]["certificate"].text().is_empty(), || "it is approved, but not issued yet")
        }
    }
}

pub fn storage_version(version: &Value) -> Verdict {
    let common =
        Verdict::when(version["status"]["commonEncodingVersion"].is_string(), || "it has no common encoding version");
    Verdict::worst([Conditions::of(version).require("AllEncodingVersionsEqual"), common])
}
