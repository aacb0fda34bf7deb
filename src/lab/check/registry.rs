//! Registries' names and mirrors.

use crate::lab::{Lab, Problems};

pub fn check(lab: &Lab, problems: &mut Problems) {
    let Some(registry) = &lab.registry else { return };
    let is_host = |it: &str| {
        !it.starts_with('.') && !it.is_empty() && it.chars().all(|it| it.is_ascii_alphanumeric() || ".-:_".contains(it))
    };
    for name in registry
        .mirrors
        .keys()
        .map(String::as_str)
        .chain(registry.caches.iter().map(|it| it.split_once("://").map_or(it.as_str(), |it| it.1)))
        .filter(|it| !is_host(it))
    {
        problems.add("registry", format!("`{name}` is not a registry's name"), "write a host, such as `docker.io`");
    }
    for (name, _) in registry.mirrors.iter().filter(|(_, url)| !reqwest::Url::parse(url).is_ok_and(|it| it.has_host()))
    {
        problems.add(
            format!("registry/mirrors/{name}"),
            format!("the mirror of `{name}` is not a URL"),
            "write one like `https://mirror.example`",
        );
    }
}
