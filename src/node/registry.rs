//! The lab's registries: their own configuration, and the files that point nodes at them.

use crate::{
    archive::File,
    lab::{Lab, Name, topology::Registry},
    object::Object,
    yaml,
};
use serde_json::json;
use std::collections::BTreeMap;

pub const HOSTS: &str = "/etc/containerd/certs.d";
pub const PORT: u16 = 5000;
pub const STORAGE: &str = "/var/lib/registry";
pub const LOCAL: &str = "registry";

pub fn cache_name(upstream: &str) -> Name {
    let host = upstream.split_once("://").map_or(upstream, |(_, host)| host);
    Name::derived(format!("cache-{}", host.to_lowercase().replace(|it: char| !it.is_ascii_alphanumeric(), "-")))
}

/// A registry's configuration: a cache of `upstream`, or without one a place to push to.
pub fn server_config(upstream: Option<&str>) -> File {
    let mut config = json!({"version": 0.1, "storage": {"filesystem": {"rootdirectory": STORAGE}, "delete": {"enabled": true}}, "http": {"addr": format!(":{PORT}")}});
    if let Some(upstream) = upstream {
        config["proxy"]["remoteurl"] = match upstream {
            "docker.io" => "https://registry-1.docker.io".into(),
            url if url.contains("://") => url.into(),
            host => format!("https://{host}").into(),
        };
    }
    File::public("/etc/docker/registry/config.yml", yaml::to_string(&config))
}

pub fn node_files(lab: &Lab, registry: &Registry) -> Vec<File> {
    let url = |member: &str| format!("http://{}:{PORT}", lab.container_name(member));
    let local = registry.local_port().into_iter().flat_map(|port| {
        [format!("localhost:{port}"), format!("127.0.0.1:{port}"), format!("{}:{PORT}", lab.container_name(LOCAL))]
    });
    let caches = registry
        .caches
        .iter()
        .map(|it| (it.split_once("://").map_or(it.as_str(), |(_, host)| host).to_owned(), url(&cache_name(it))));
    let mut hosts: BTreeMap<String, toml::Table> = BTreeMap::new();
    for (name, mirror) in local.map(|name| (name, url(LOCAL))).chain(registry.mirrors.clone()).chain(caches) {
        hosts.entry(name).or_default().insert(mirror, toml::toml! { capabilities = ["pull", "resolve"] }.into());
    }
    let hosts = hosts.into_iter().map(|(name, mirrors)| {
        File::public(
            format!("{HOSTS}/{name}/hosts.toml"),
            toml::Table::from_iter([("host".into(), mirrors.into())]).to_string(),
        )
    });
    hosts.chain(authority_files(registry)).collect()
}

/// Go programs, containerd among them, trust every file in this directory.
pub fn authority_files(registry: &Registry) -> impl Iterator<Item = File> {
    registry
        .authorities
        .iter()
        .enumerate()
        .map(|(index, pem)| File::public(format!("/etc/ssl/certs/kindlab-{index}.pem"), pem))
}

/// How tools such as Tilt and Skaffold find the local registry.
pub fn discovery(lab: &Lab) -> Option<Object> {
    let port = lab.registry.as_ref()?.local_port()?;
    let hosting = json!({"host": format!("localhost:{port}"), "hostFromClusterNetwork": format!("{}:{PORT}", lab.container_name(LOCAL))});
    Some(Object::new(
        "v1",
        "ConfigMap",
        Some("kube-public"),
        "local-registry-hosting",
        json!({"data": {"localRegistryHosting.v1": yaml::to_string(&hosting)}}),
    ))
}
