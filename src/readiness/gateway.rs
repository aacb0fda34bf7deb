//! The Gateway API.

use super::{Conditions, Verdict, describe};
use crate::json::Json;
use serde_json::Value;

pub fn class(class: &Value) -> Verdict {
    let conditions = Conditions::of(class);
    let invalid = conditions.with("Accepted", "False").filter(|it| it["reason"] == "InvalidParameters");
    invalid.map_or_else(|| conditions.require("Accepted"), |it| Verdict::Failed(describe(it)))
}

pub fn gateway(gateway: &Value) -> Verdict {
    let conditions = Conditions::of(gateway);
    if let Some(refusal) = conditions.with("Accepted", "False").filter(|it| it["reason"] != "Pending") {
        return Verdict::Failed(describe(refusal));
    }
    let listener = |wanted: &Value| {
        let status = gateway["status"]["listeners"].items().iter().find(|it| it["name"] == wanted["name"]);
        let conditions = Conditions::within(gateway, status.unwrap_or(&Value::Null));
        let conflict =
            conditions.with("Conflicted", "True").map_or(Verdict::Ready, |it| Verdict::Waiting(describe(it)));
        Verdict::worst([conflict, conditions.require("Programmed"), conditions.require("ResolvedRefs")])
            .map_reason(|it| format!("listener `{}`: {it}", wanted["name"].text()))
    };
    Verdict::worst(
        [conditions.require("Accepted"), conditions.require("Programmed")]
            .into_iter()
            .chain(gateway["spec"]["listeners"].items().iter().map(listener)),
    )
}

pub fn route(route: &Value) -> Verdict {
    let identity = |parent: &Value| {
        let or = |field: &str, default: &str| parent[field].as_str().unwrap_or(default).to_owned();
        (
            or("kind", "Gateway"),
            or("namespace", route["metadata"]["namespace"].text()),
            or("name", ""),
            or("sectionName", ""),
            parent["port"].count(),
        )
    };
    let parent = |wanted: &Value| {
        let status =
            route["status"]["parents"].items().iter().find(|it| identity(&it["parentRef"]) == identity(wanted));
        let conditions = Conditions::within(route, status.unwrap_or(&Value::Null));
        Verdict::worst([conditions.require("Accepted"), conditions.require("ResolvedRefs")])
            .map_reason(|it| format!("parent `{}`: {it}", wanted["name"].text()))
    };
    match route["spec"]["parentRefs"].items() {
        [] => Verdict::waiting("it names no parent"),
        parents => Verdict::worst(parents.iter().map(parent)),
    }
}
