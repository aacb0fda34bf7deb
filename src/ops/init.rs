//! `init`: a commented lab file, from an example or from a kind config.

use super::Lab;
use crate::{
    error::{Error, Result, suggest},
    lab::{Input, Overrides},
    templates, yaml,
};
use itertools::Itertools;
use serde_json::{Value, json};
use std::path::Path;

macro_rules! examples {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../configs/", $name, ".yaml")))),*] };
}

pub const EXAMPLES: &[(&str, &str)] =
    examples!("single", "calico-metallb", "bgp-bfd", "ha", "multi-cluster", "leaf-spine", "bfd-failover");

pub fn from_example(name: &str) -> Result<String> {
    let unknown =
        || Error::input(format!("no example is named `{name}`")).hint(suggest(name, EXAMPLES.iter().map(|it| it.0)));
    EXAMPLES.iter().find(|it| it.0 == name).map(|it| with_advice(it.1)).ok_or_else(unknown)
}

/// Keeps the config's comments and spelling, unless it is one flow mapping, whose lines cannot be taken apart.
pub fn from_kind(path: &Path) -> Result<String> {
    let input = Input::file(path)?;
    Lab::load(input.clone(), Overrides::default())?;
    let document = |text: &str| yaml::values("", text).ok()?.into_iter().rfind(|it| !it.is_null());
    let mut cluster = document(input.content()).filter(|it| it["kind"] == "Cluster").ok_or_else(|| {
        Error::input(format!("`{}` is not a kind config", path.display())).hint("`kindlab up -f` takes it as it is")
    })?;
    cluster.as_object_mut().into_iter().for_each(|it| it.retain(|key, _| key != "kind" && key != "apiVersion"));
    let lab = |body: &str| {
        let lines =
            body.lines().filter(|line| !["kind:", "apiVersion:", "---", "..."].iter().any(|it| line.starts_with(it)));
        let body = lines.map(|it| if it.is_empty() { "\n".into() } else { format!("    {it}\n") }).join("");
        format!("apiVersion: kindlab/v1\nkind: Lab\nclusters:\n  -\n{body}")
    };
    let means_the_same = |text: &String| document(text).is_some_and(|it: Value| it["clusters"] == json!([cluster]));
    Ok(with_advice(
        &Some(lab(input.content())).filter(means_the_same).unwrap_or_else(|| lab(&yaml::to_string(&cluster))),
    ))
}

fn with_advice(lab: &str) -> String {
    templates::render("init.yaml", &json!({"lab": lab, "has_steps": lab.contains("\nsteps:")}))
}
