//! Networks.

use super::{Engine, LAB_LABEL, request, unless};
use crate::error::{Context, Result};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde_json::json;
use std::net::IpAddr;

const MTU: &str = "com.docker.network.driver.mtu";
const GATEWAY_MODE: &str = "com.docker.network.bridge.gateway_mode_ipv";
const IPV6_LABEL: &str = "io.kindlab.ipv6";

#[derive(Debug, Clone)]
pub struct Network {
    pub id: String,
    pub name: String,
    /// Empty if kindlab did not make it.
    pub lab: String,
    pub ipv4: Vec<Ipv4Net>,
    pub has_ipv6: bool,
    pub mtu: Option<String>,
}

impl Engine {
    pub async fn networks(&self) -> Result<Vec<Network>> {
        let network = |it: bollard::models::Network| {
            let (ranges, mut labels) =
                (it.ipam.and_then(|it| it.config).unwrap_or_default(), it.labels.unwrap_or_default());
            Some(Network {
                id: it.id?,
                name: it.name?,
                has_ipv6: it.enable_ipv6 == Some(true) || labels.contains_key(IPV6_LABEL),
                lab: labels.remove(LAB_LABEL).unwrap_or_default(),
                ipv4: ranges.into_iter().filter_map(|it| it.subnet?.parse().ok()).collect(),
                mtu: it.options.and_then(|mut it| it.remove(MTU)),
            })
        };
        Ok(self
            .docker
            .list_networks(None)
            .await
            .context("cannot list networks")?
            .into_iter()
            .filter_map(network)
            .collect())
    }

    /// The engine may place containers in `dynamic` only. `mtu` is its default bridge's, which fits the host's link.
    pub async fn create_network(
        &self,
        lab: Option<&str>,
        name: &str,
        (ipv4, dynamic): (Ipv4Net, Ipv4Net),
        ipv6: Option<Ipv6Net>,
        mtu: Option<&str>,
        is_routed: bool,
    ) -> Result<()> {
        let gateway = |subnet: IpNet| -> Option<IpAddr> { subnet.hosts().find(|it| *it != subnet.network()) };
        let ipv4 = json!({"Subnet": ipv4, "IPRange": dynamic, "Gateway": gateway(ipv4.into())});
        let ranges: Vec<_> =
            [ipv4].into_iter().chain(ipv6.map(|it| json!({"Subnet": it, "Gateway": gateway(it.into())}))).collect();
        // From Docker 28, a packet for a container is otherwise dropped on every bridge but that container's own.
        let mode = (is_routed && self.api_version() >= (1, 48)).then_some("nat-unprotected");
        let options = json!({MTU: mtu, format!("{GATEWAY_MODE}4"): mode, format!("{GATEWAY_MODE}6"): mode.filter(|_| ipv6.is_some())});
        let body = json!({"Name": name, "Driver": "bridge", "EnableIPv6": ipv6.is_some(), "IPAM": {"Config": ranges}, "Options": options, "Labels": {LAB_LABEL: lab, IPV6_LABEL: ipv6}});
        self.docker
            .create_network(request(body)?)
            .await
            .map(drop)
            .with_context(|| format!("cannot create network `{name}`"))
    }

    /// Containers that the user attached are detached, and otherwise left alone.
    pub async fn remove_network(&self, network: &Network, guests: impl Iterator<Item = &str>) -> Result<()> {
        let goal = || format!("cannot remove network `{}`", network.name);
        for guest in guests {
            unless(
                &[404],
                self.docker
                    .disconnect_network(&network.name, request(json!({"Container": guest, "Force": true}))?)
                    .await,
            )
            .with_context(goal)?;
        }
        unless(&[404], self.docker.remove_network(&network.id).await).map(drop).with_context(goal)
    }
}
