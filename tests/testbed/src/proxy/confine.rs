//! What a request may ask of the engine. Settings are kept by name, so an unknown one never gets through.

use crate::{items, text};
use anyhow::{Result, bail};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};

const KEPT: &[&str] =
    &["AutoRemove", "CgroupnsMode", "ExtraHosts", "Init", "NetworkMode", "PortBindings", "RestartPolicy", "Tmpfs"];
const CAPABILITIES: &[&str] = &["NET_ADMIN", "NET_RAW", "SYS_ADMIN"];
pub const IPV6_LABEL: &str = "testbed.ipv6";

/// Rewrites a container's `HostConfig`. Binds survive only below `shareable`.
pub fn container(body: &mut Value, shareable: &Path) -> Result<()> {
    let asked = body["HostConfig"].take();
    for mode in ["NetworkMode", "PidMode", "IpcMode", "UTSMode", "UsernsMode", "CgroupnsMode"] {
        if asked[mode] == "host" {
            bail!("the test-bed refuses the host's namespaces ({mode})");
        }
    }
    if body["NetworkingConfig"]["EndpointsConfig"].get("host").is_some() {
        bail!("the test-bed refuses the host's namespaces (network)");
    }
    let mut kept: Map<String, Value> =
        KEPT.iter().filter_map(|key| Some((key.to_string(), asked.get(key)?.clone()))).collect();
    if matches!(text(&asked["NetworkMode"]), "" | "default" | "bridge") {
        // The default bridge has a route out.
        kept.insert("NetworkMode".into(), "none".into());
        body["NetworkingConfig"] = Value::Null;
    }
    let wants = |name: &str| items(&asked["CapAdd"]).iter().any(|it| text(it).trim_start_matches("CAP_") == name);
    // Every container needs NET_ADMIN to drop its default route. Nodes, which ask for privilege, run FRR.
    let granted: Vec<_> = CAPABILITIES
        .iter()
        .filter(|name| **name == "NET_ADMIN" || asked["Privileged"] == true || wants(name))
        .collect();
    kept.insert("CapAdd".into(), json!(granted));
    let sysctls = asked["Sysctls"].as_object().into_iter().flatten().filter(|(name, _)| name.starts_with("net."));
    kept.insert("Sysctls".into(), sysctls.map(|(name, value)| (name.clone(), value.clone())).collect());
    kept.insert(
        "Binds".into(),
        items(&asked["Binds"]).iter().filter_map(|bind| shared(text(bind), shareable)).collect(),
    );
    if asked["LogConfig"]["Type"] == "none" {
        kept.insert("LogConfig".into(), json!({"Type": "none"}));
    }
    // The engine's resolver would forward unknown names to the host's.
    if !text(&asked["NetworkMode"]).starts_with("container:") {
        kept.insert("Dns".into(), json!(["127.0.0.1"]));
    }
    for bindings in kept.get_mut("PortBindings").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
        for binding in bindings.as_array_mut().into_iter().flatten() {
            binding["HostIp"] = if text(&binding["HostIp"]).contains(':') { "::1" } else { "127.0.0.1" }.into();
        }
    }
    body["HostConfig"] = kept.into();
    Ok(())
}

/// The bind without its propagation, if its source may be shared.
fn shared(bind: &str, shareable: &Path) -> Option<String> {
    let mut parts = bind.split(':');
    // A volume's name. No call that could make a volume of a host's path is forwarded.
    if bind.starts_with(char::is_alphanumeric) && parts.clone().count() == 2 && !parts.clone().next()?.contains('/') {
        return Some(bind.into());
    }
    let source =
        PathBuf::from(parts.next()?).canonicalize().ok().filter(|it| it.starts_with(shareable) && it != shareable)?;
    let target = parts.next()?;
    let read_only = parts.next().is_some_and(|options| options.split(',').any(|it| it == "ro"));
    Some(format!("{}:{target}:{}", source.display(), if read_only { "ro" } else { "rw" }))
}

pub fn exec(body: &mut Value) {
    body["Privileged"] = false.into();
}

/// Keeps a network a plain bridge without masquerading.
///
/// IPv6 moves into a label, since the engine would switch on the host's IPv6 forwarding for it.
/// Containers then give themselves their IPv6 addresses.
pub fn network(body: &mut Value) -> Result<()> {
    if !matches!(text(&body["Driver"]), "" | "bridge") {
        bail!("the test-bed allows only bridge networks");
    }
    let mtu = body["Options"]["com.docker.network.driver.mtu"].take();
    body["Options"] = json!({"com.docker.network.bridge.enable_ip_masquerade": "false"});
    if !mtu.is_null() {
        body["Options"]["com.docker.network.driver.mtu"] = mtu;
    }
    let (ipv6, ipv4): (Vec<_>, Vec<_>) =
        items(&body["IPAM"]["Config"]).iter().cloned().partition(|it| text(&it["Subnet"]).contains(':'));
    if let Some(range) = ipv6.first() {
        body["Labels"][IPV6_LABEL] = range["Subnet"].clone();
        body["IPAM"]["Config"] = ipv4.into();
    }
    body["EnableIPv6"] = false.into();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn confined(host_config: Value) -> Result<Value> {
        let mut body = json!({"HostConfig": host_config});
        container(&mut body, Path::new(env!("CARGO_MANIFEST_DIR")))?;
        Ok(body["HostConfig"].take())
    }

    #[test]
    fn privilege_devices_and_system_paths_are_taken_out() {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
        let got = confined(json!({
            "Privileged": true, "SecurityOpt": ["seccomp=unconfined"], "Devices": [{"PathOnHost": "/dev/fuse"}],
            "CapAdd": ["ALL", "SYS_MODULE"], "MaskedPaths": [], "NetworkMode": "lab", "Sysctls": {"kernel.shmmax": "1", "net.a": "1"},
            "Mounts": [{"Type": "bind", "Source": "/"}], "VolumesFrom": ["other"],
            "Binds": ["/lib/modules:/lib/modules:ro", "/dev:/dev", format!("{source}/../../..:/up"), format!("{source}:/src:ro,rshared")],
            "PortBindings": {"80/tcp": [{"HostIp": "0.0.0.0", "HostPort": "80"}]},
        }));
        let expected = json!({
            "NetworkMode": "lab", "CapAdd": ["NET_ADMIN", "NET_RAW", "SYS_ADMIN"], "Sysctls": {"net.a": "1"}, "Dns": ["127.0.0.1"],
            "Binds": [format!("{source}:/src:ro")], "PortBindings": {"80/tcp": [{"HostIp": "127.0.0.1", "HostPort": "80"}]},
        });
        assert_eq!(got.unwrap(), expected);
    }

    #[test]
    fn host_namespaces_are_refused() {
        for mode in ["NetworkMode", "PidMode", "IpcMode", "UTSMode", "UsernsMode", "CgroupnsMode"] {
            assert!(confined(json!({mode: "host"})).unwrap_err().to_string().contains(mode));
        }
    }

    #[test]
    fn a_plain_container_gets_no_network_and_one_capability() {
        let got = confined(json!({})).unwrap();
        assert_eq!((&got["NetworkMode"], &got["CapAdd"]), (&json!("none"), &json!(["NET_ADMIN"])));
    }

    #[test]
    fn an_exec_is_never_privileged() {
        let mut body = json!({"Privileged": true});
        exec(&mut body);
        assert_eq!(body["Privileged"], false);
    }

    #[test]
    fn networks_do_not_masquerade_or_reach_the_host_link() {
        let mut body = json!({"EnableIPv6": true, "IPAM": {"Config": [{"Subnet": "fd00::/64"}]}});
        network(&mut body).unwrap();
        assert_eq!(body["Options"]["com.docker.network.bridge.enable_ip_masquerade"], "false");
        assert_eq!((&body["EnableIPv6"], &body["Labels"][IPV6_LABEL]), (&json!(false), &json!("fd00::/64")));
        assert!(network(&mut json!({"Driver": "macvlan"})).is_err());
    }
}
