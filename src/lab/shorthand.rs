//! The lab file's short forms, rewritten to their long ones before it is decoded.

use super::step::Manifest;
use crate::yaml::{Content, Node};
use schemars::JsonSchema;

/// Marks the `sh -c` line that a `run` given as text became.
pub const SHELL: [&str; 2] = ["sh", "-c"];

pub fn expand(lab: &mut Node) {
    // Elsewhere a field without a value is absent. These four turn something on.
    switch_on(lab, "registry");
    for (list, field) in [("clusters", "calico"), ("clusters", "metallb"), ("links", "bfd")] {
        each(lab, list, |entry| switch_on(entry, field));
    }
    each(lab, "steps", |step| {
        each(listed(step, "apply"), "apply", |entry| match entry.as_str() {
            Some(text) if text.starts_with("https://") || text.starts_with("http://") => wrap(entry, "url"),
            Some(_) => wrap(entry, "path"),
            None if entry.get("kind").is_some() || entry.get("apiVersion").is_some() => wrap(entry, "object"),
            None => {}
        });
        each(listed(step, "wait"), "wait", |entry| {
            if entry.as_str().is_some() {
                wrap(entry, "object");
            }
        });
        if let Some(line) = step.field_mut("run").filter(|it| it.as_str().is_some()) {
            let shell = SHELL.map(|word| line.beside(Content::Scalar(word.into())));
            *line = line.beside(Content::List(shell.into_iter().chain([line.clone()]).collect()));
        }
    });
}

fn each(parent: &mut Node, list: &str, edit: impl FnMut(&mut Node)) {
    parent.field_mut(list).into_iter().flat_map(Node::elements_mut).for_each(edit);
}

fn switch_on(parent: &mut Node, field: &str) {
    if let Some(node) = parent.field_mut(field).filter(|it| it.is_null()) {
        node.content = Content::Map(Vec::new());
    }
}

/// Makes a list of a field that holds one value.
fn listed<'a>(parent: &'a mut Node, field: &str) -> &'a mut Node {
    if let Some(node) = parent.field_mut(field).filter(|it| !it.is_null() && !matches!(it.content, Content::List(_))) {
        *node = std::mem::take(node).into_element();
    }
    parent
}

fn wrap(node: &mut Node, field: &str) {
    *node = std::mem::take(node).into_field(field);
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "describes a short form to the schema")]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "describes a short form to the schema")]
pub enum TextOr<T> {
    Text(String),
    Long(T),
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "describes a short form to the schema")]
pub enum ManifestForm {
    Source(TextOr<Manifest>),
    Object { kind: String },
}
