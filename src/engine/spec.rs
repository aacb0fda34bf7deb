//! A container to be made.

use super::LAB_LABEL;
use crate::{
    error::{Context, Result},
    image::Image,
    json::Json,
};
use serde_json::{Value, json};
use std::{
    fmt::Display,
    net::{IpAddr, SocketAddr, TcpListener, UdpSocket},
};

/// The start of the name of a volume that is removed with its container.
pub(super) const OWN_VOLUME: &str = "kindlab-own-";

#[derive(Clone)]
pub struct Spec {
    pub name: String,
    /// The Engine API's create request, without networks and ports.
    pub body: Value,
    /// Each network's name, and the container's addresses on it.
    pub networks: Vec<(String, Vec<IpAddr>)>,
    pub listeners: Vec<Listener>,
}

#[derive(Debug, Clone, Copy)]
pub struct Listener {
    pub address: IpAddr,
    /// 0 for a free port that stays through restarts, -1 for one that the engine picks at each start.
    pub host_port: i64,
    pub container_port: u16,
    pub protocol: crate::protocol::Protocol,
}

impl Listener {
    /// Binds the port for a moment, and returns its number.
    pub fn try_bind(&self) -> std::io::Result<u16> {
        let address = SocketAddr::new(self.address, self.host_port.max(0) as u16);
        let bound = match self.protocol {
            crate::protocol::Protocol::Udp => UdpSocket::bind(address)?.local_addr(),
            _ => TcpListener::bind(address)?.local_addr(),
        };
        Ok(bound?.port())
    }
}

impl Spec {
    pub fn new(lab: &str, name: &str, image: &Image) -> Self {
        // A halted container exits with an error, so this brings it back with the engine, but not in a loop.
        let restart = json!({"Name": "on-failure", "MaximumRetryCount": 1});
        let body = json!({
            "Image": image.to_string(), "Hostname": name, "Labels": {LAB_LABEL: lab}, "Tty": true,
            "HostConfig": {"RestartPolicy": restart, "Init": false, "CgroupnsMode": "private"},
        });
        Self { name: name.into(), body, networks: Vec::new(), listeners: Vec::new() }
    }

    pub fn label(&mut self, key: &str, value: impl Display) {
        self.body["Labels"][key] = value.to_string().into();
    }

    pub fn environment(&mut self, variables: impl IntoIterator<Item = (String, String)>) {
        variables.into_iter().for_each(|(name, value)| self.body["Env"].append(format!("{name}={value}").into()));
    }

    pub fn sysctl(&mut self, name: &str, value: u8) {
        self.body["HostConfig"]["Sysctls"][name] = value.to_string().into();
    }

    /// A volume that goes with the container. Podman mounts an anonymous one `nosuid,nodev`, which pods cannot run on.
    pub fn volume(&mut self, path: &str, podman: bool) {
        match podman {
            true => self.body["HostConfig"]["Binds"]
                .append(format!("{OWN_VOLUME}{}:{path}:suid,exec,dev", hex::encode(rand::random::<[u8; 8]>())).into()),
            false => self.body["Volumes"][path] = json!({}),
        }
    }

    pub fn enable_ipv6(&mut self) {
        self.sysctl("net.ipv6.conf.all.disable_ipv6", 0);
        self.sysctl("net.ipv6.conf.all.forwarding", 1);
    }

    pub(super) fn endpoint(addresses: &[IpAddr]) -> Value {
        json!({"IPAMConfig": {"IPv4Address": addresses.iter().find(|it| it.is_ipv4()), "IPv6Address": addresses.iter().find(|it| it.is_ipv6())}})
    }

    /// The whole request. Engines before API 1.44 take only one network in it.
    pub(super) fn request(&self, local: bool) -> Result<Value> {
        let mut body = self.body.clone();
        let (network, addresses) =
            self.networks.first().map_or(("none", &[][..]), |(name, addresses)| (name, addresses));
        body["HostConfig"]["NetworkMode"] = network.into();
        if !addresses.is_empty() {
            body["NetworkingConfig"]["EndpointsConfig"][network] = Self::endpoint(addresses);
        }
        for listener in &self.listeners {
            let port = match listener.host_port {
                0 if local => listener
                    .try_bind()
                    .with_context(|| format!("cannot find a free port on {}", listener.address))?
                    .to_string(),
                ..=0 => String::new(),
                fixed => fixed.to_string(),
            };
            let key = format!("{}/{}", listener.container_port, listener.protocol);
            body["ExposedPorts"][&key] = json!({});
            body["HostConfig"]["PortBindings"][&key].append(json!({"HostIp": listener.address, "HostPort": port}));
        }
        Ok(body)
    }
}
