//! kubeadm's `extraArgs`: a map in v1beta3, and a list of names and values in v1beta4.

use crate::json::Json;
use serde_json::{Value, json};

pub fn is_arguments(field: &str) -> bool {
    matches!(field, "extraArgs" | "kubeletExtraArgs")
}

/// The names and values of either form. A null value asks for deletion.
pub fn pairs(arguments: &Value) -> Vec<(String, Value)> {
    match arguments {
        Value::Object(map) => map.clone().into_iter().collect(),
        list => list.items().iter().map(|it| (it["name"].text().into(), it["value"].clone())).collect(),
    }
}

pub fn in_form(pairs: impl IntoIterator<Item = (String, Value)>, list: bool) -> Value {
    let pairs = pairs.into_iter().map(|(name, value)| (name, value.plain()));
    if list { pairs.map(|(name, value)| json!({"name": name, "value": value})).collect() } else { pairs.collect() }
}

/// Merges by name: updates the first match, or else appends.
pub fn merge(arguments: &mut Value, patch: &Value, list: bool) {
    let mut merged = pairs(arguments);
    for (name, value) in pairs(patch) {
        match (merged.iter().position(|(it, _)| *it == name), value) {
            (Some(index), Value::Null) => drop(merged.remove(index)),
            (Some(index), value) => merged[index].1 = value,
            (None, Value::Null) => {}
            (None, value) => merged.push((name, value)),
        }
    }
    *arguments = in_form(merged, list);
}

/// Puts every `extraArgs` in a document into one form.
pub fn reshape(document: &mut Value, list: bool) {
    for (field, value) in document.as_object_mut().into_iter().flatten() {
        match is_arguments(field) && !value.is_null() {
            true if value.is_array() != list => *value = in_form(pairs(value), list),
            true => {}
            false => reshape(value, list),
        }
    }
}
