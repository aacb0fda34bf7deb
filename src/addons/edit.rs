//! Edits to workloads in upstream's manifests.

use crate::{json::Json, object::Object};
use serde_json::{Value, json};

/// The pod spec of each workload, with the workload's name.
pub fn pods(objects: &mut [Object]) -> impl Iterator<Item = (String, &mut Value)> {
    objects
        .iter_mut()
        .filter(|it| it.is_workload())
        .map(|it| (it.name().to_owned(), &mut it.value["spec"]["template"]["spec"]))
}

/// A workload's first container.
pub fn container<'a>(objects: &'a mut [Object], workload: &'a str) -> impl Iterator<Item = &'a mut Value> {
    pods(objects).filter(move |(name, _)| name == workload).map(|(_, pod)| &mut pod["containers"][0])
}

pub fn set_variable(container: &mut Value, name: &str, value: &str) {
    match container["env"].items_mut().iter_mut().find(|it| it["name"] == name) {
        Some(variable) => *variable = json!({"name": name, "value": value}),
        None => container["env"].append(json!({"name": name, "value": value})),
    }
}

/// Has each container noticed within a second of being ready, at no cost once it is.
///
/// The readiness check also runs as a start-up probe, every second. When that passes, the kubelet stops it and
/// runs the readiness probe at once, which then keeps upstream's period.
pub fn hasten_probes(objects: &mut [Object]) {
    for container in pods(objects).flat_map(|(_, pod)| pod["containers"].items_mut()) {
        let Some(mut probe) = container.get("startupProbe").or(container.get("readinessProbe")).cloned() else {
            continue;
        };
        // Failing a start-up probe restarts the container, so it gets a quarter of an hour.
        json_patch::merge(
            &mut probe,
            &json!({"initialDelaySeconds": null, "periodSeconds": 1, "successThreshold": 1, "failureThreshold": 900}),
        );
        container["startupProbe"] = probe;
        container
            .get_mut("readinessProbe")
            .and_then(Value::as_object_mut)
            .map(|it| it.shift_remove("initialDelaySeconds"));
    }
}
