//! What the engine's own set-up means for a node.

use super::Engine;
use crate::{
    error::{Context, Error, Result},
    json::Json,
};
use itertools::Itertools;
use serde_json::{Value, json};

#[derive(Debug, Default, Clone)]
pub struct Host {
    pub podman: bool,
    pub desktop: bool,
    pub rootless: bool,
    pub remaps_users: bool,
    pub needs_device_mapper: bool,
    pub cgroup_v2: bool,
    /// Whether containers can be given memory, process and CPU limits.
    pub limits: bool,
    pub memory: i64,
    #[cfg_attr(not(unix), expect(dead_code, reason = "free space is checked only on Unix"))]
    pub data_directory: String,
    pub proxy: Proxy,
}

impl Engine {
    pub async fn host(&self) -> Result<Host> {
        let (info, version) = tokio::try_join!(self.docker.info(), self.docker.version())
            .context("cannot ask the engine about itself")?;
        Ok(Host { proxy: Proxy::from_environment(&self.address), ..Host::of(&json!(info), &json!(version)) })
    }
}

impl Host {
    fn of(info: &Value, version: &Value) -> Self {
        let secured =
            |name: &str| info["SecurityOptions"].items().iter().any(|it| it.text().contains(&format!("name={name}")));
        let backing =
            info["DriverStatus"].items().iter().find(|it| it[0] == "Backing Filesystem").map_or("", |it| it[1].text());
        let on_block_devices = matches!(info["Driver"].text(), "btrfs" | "zfs" | "devicemapper")
            || matches!(backing, "btrfs" | "zfs" | "xfs");
        let podman = version["Components"].items().iter().any(|it| it["Name"].text().contains("Podman"));
        Self {
            podman,
            desktop: info["OperatingSystem"].text().contains("Docker Desktop"),
            rootless: secured("rootless"),
            remaps_users: secured("userns"),
            needs_device_mapper: on_block_devices && !secured("rootless"),
            cgroup_v2: info["CgroupVersion"] == "2",
            // Podman's Docker API reports these from cgroup v1's files. A node's entrypoint checks them again.
            limits: podman
                || (info["CgroupDriver"] != "none"
                    && ["MemoryLimit", "PidsLimit", "CPUShares"].iter().all(|it| info[it] == true)),
            memory: info["MemTotal"].count(),
            data_directory: info["DockerRootDir"].text().into(),
            proxy: Proxy::default(),
        }
    }

    pub fn provider(&self) -> &'static str {
        if self.podman { "podman" } else { "docker" }
    }

    pub fn check(&self) -> Result<()> {
        match self.rootless && !(self.cgroup_v2 && self.limits) {
            true => Err(Error::failed("a rootless engine needs cgroup v2 with the cpu, memory and pids controllers delegated")
                .hint("put `[Service]` and `Delegate=yes` in /etc/systemd/system/user@.service.d/delegate.conf, then restart the engine")),
            false => Ok(()),
        }
    }
}

/// The HTTP proxy, the HTTPS proxy, and the exceptions.
#[derive(Default, Clone)]
pub struct Proxy([Option<String>; 3]);

const VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];

impl std::fmt::Debug for Proxy {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("<may hold a password>")
    }
}

impl Proxy {
    /// The variables, or without a proxy in them the `proxies` of Docker's `config.json`.
    fn from_environment(engine: &str) -> Self {
        let read = |name: &str| {
            [name.to_owned(), name.to_lowercase()]
                .into_iter()
                .find_map(|it| std::env::var(it).ok().filter(|it| !it.is_empty()))
        };
        let [http, https, exceptions] = VARIABLES.map(read);
        if http.is_some() || https.is_some() {
            return Self([http, https, exceptions]);
        }
        let directory = std::env::var_os("DOCKER_CONFIG")
            .map(std::path::PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".docker")));
        let config: Value = directory
            .and_then(|it| serde_json::from_slice(&std::fs::read(it.join("config.json")).ok()?).ok())
            .unwrap_or_default();
        let entry = config["proxies"].get(engine).unwrap_or(&config["proxies"]["default"]);
        let field = |name: &str| entry[name].as_str().filter(|it| !it.is_empty()).map(String::from);
        Self([field("httpProxy"), field("httpsProxy"), exceptions.or(field("noProxy"))])
    }

    /// None without a proxy.
    pub fn is_on_loopback(&self) -> Option<bool> {
        self.0[..2]
            .iter()
            .flatten()
            .map(|it| ["localhost", "127.0.0.1", "[::1]"].iter().any(|host| it.contains(host)))
            .max()
    }

    /// The variables in both cases, with `direct` added to the exceptions. None without a proxy.
    pub fn environment(&self, direct: impl Iterator<Item = String>) -> Vec<(String, String)> {
        let [http, https, exceptions] = self.0.clone();
        if http.is_none() && https.is_none() {
            return Vec::new();
        }
        let exceptions = exceptions.into_iter().chain(["localhost".into(), "127.0.0.1".into()]).chain(direct).join(",");
        let set =
            VARIABLES.into_iter().zip([http, https, Some(exceptions)]).filter_map(|(name, value)| Some((name, value?)));
        set.flat_map(|(name, value)| [(name.to_owned(), value.clone()), (name.to_lowercase(), value)]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rootless_engine_needs_delegated_controllers_and_gets_no_device_mapper() {
        let mut info = json!({"SecurityOptions": ["name=rootless"], "Driver": "btrfs", "CgroupVersion": "2", "CgroupDriver": "systemd", "MemoryLimit": true, "PidsLimit": true, "CPUShares": true});
        let host = Host::of(&info, &Value::Null);
        assert!(host.rootless && !host.needs_device_mapper && host.check().is_ok());
        info["CPUShares"] = false.into();
        assert!(Host::of(&info, &Value::Null).check().is_err());
        info["SecurityOptions"] = json!(["name=userns"]);
        let host = Host::of(&info, &json!({"Components": [{"Name": "Podman Engine"}]}));
        assert!(host.needs_device_mapper && host.remaps_users && host.provider() == "podman");
    }
}
