//! The real FRR as a node's BGP and BFD speaker.

use crate::node::{api::name, pod::Pod, process, until};
use crate::{items, text};
use anyhow::Result;
use ipnet::IpNet;
use serde_json::Value;
use std::{collections::BTreeSet, fmt::Write, net::IpAddr};
use tokio::process::Child;

pub async fn start(pod: &Pod) -> Result<Vec<Child>> {
    process::feed(&["install", "-d", "-o", "frr", "-g", "frr", "/run/frr"], "").await?;
    let mut daemons = Vec::new();
    // Like MetalLB's, this bgpd only dials out. The other daemons would wait a second if zebra were not there yet.
    for (daemon, flags) in [("mgmtd", &[][..]), ("zebra", &[][..]), ("bgpd", &["-p", "0"][..]), ("bfdd", &[][..])] {
        let (program, socket) = (format!("/usr/lib/frr/{daemon}"), format!("/run/frr/{daemon}.vty"));
        daemons.push(process::spawn(
            &[&[program.as_str(), "-P", "0", "--limit-fds", "1024"], flags].concat(),
            pod.log_path(),
        )?);
        until("start FRR", || async { Ok(tokio::net::UnixStream::connect(&socket).await?) }).await;
    }
    Ok(daemons)
}

/// A prefix for one peer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    peer: String,
    prefix: IpNet,
    communities: Vec<String>,
}

pub fn routes(advertisement: &Value, address: IpAddr, peers: &[Value]) -> Vec<Route> {
    let length = advertisement[if address.is_ipv4() { "aggregationLength" } else { "aggregationLengthV6" }].as_u64();
    let prefix = length.and_then(|it| IpNet::new(address, it as u8).ok()).unwrap_or(address.into()).trunc();
    let standard = items(&advertisement["communities"]).iter().map(text).filter(|it| it.matches(':').count() == 1);
    let (named, communities): (_, Vec<_>) = (items(&advertisement["peers"]), standard.map(String::from).collect());
    let chosen = peers.iter().filter(|it| named.is_empty() || named.contains(&it["metadata"]["name"]));
    chosen.map(|peer| Route { peer: name(peer).into(), prefix, communities: communities.clone() }).collect()
}

#[derive(Default)]
pub struct Speaker {
    sessions: String,
    networks: BTreeSet<IpNet>,
    applied: String,
}

impl Speaker {
    pub async fn configure(&mut self, peers: &[&Value], profiles: &[Value], routes: &BTreeSet<Route>) -> Result<()> {
        let sessions = sessions(peers, profiles)?;
        let mut script = String::new();
        if sessions != self.sessions {
            if !self.sessions.is_empty() {
                script += "no router bgp\n";
            }
            script += &sessions;
            (self.sessions, self.networks, self.applied) = (sessions, BTreeSet::new(), String::new());
        }
        let wanted: BTreeSet<_> =
            routes.iter().filter(|route| peers.iter().any(|it| name(it) == route.peer)).map(|it| it.prefix).collect();
        let mut policy = String::new();
        for route in routes.iter().filter(|route| wanted.contains(&route.prefix)) {
            // Entries stay once made, so a prefix keeps its number.
            let (family, list) = (
                if route.prefix.addr().is_ipv4() { "ip" } else { "ipv6" },
                route.prefix.to_string().replace([':', '/', '.'], "-"),
            );
            let number = list.bytes().fold(0_u32, |sum, byte| (sum * 31 + u32::from(byte)) % 65_521) + 2;
            writeln!(
                policy,
                "{family} prefix-list {list} seq 1 permit {}\nroute-map {} permit {number}\n match {family} address prefix-list {list}",
                route.prefix, route.peer
            )?;
            if !route.communities.is_empty() {
                writeln!(policy, " set community {}", route.communities.join(" "))?;
            }
            policy += "exit\n";
        }
        if policy != self.applied {
            script += &policy;
            self.applied = policy;
        }
        let changes = wanted
            .difference(&self.networks)
            .map(|it| ("", it))
            .chain(self.networks.difference(&wanted).map(|it| ("no ", it)));
        for (verb, prefix) in changes.filter(|_| !peers.is_empty()) {
            let family = if prefix.addr().is_ipv4() { "ipv4" } else { "ipv6" };
            writeln!(
                script,
                "router bgp {}\n address-family {family} unicast\n  {verb}network {prefix}\n exit-address-family\nexit",
                peers[0]["spec"]["myASN"]
            )?;
        }
        self.networks = wanted;
        if !script.is_empty() {
            // From a file, as frr-reload does it: FRR then dials only once a peer is wholly configured.
            // BFD follows apart, since Debian's FRR would otherwise not dial until BFD is up.
            let (bfd, rest): (Vec<_>, Vec<_>) = script.lines().partition(|it| it.contains(" bfd profile "));
            let bfd = peers
                .first()
                .filter(|_| !bfd.is_empty())
                .map(|it| format!("router bgp {}\n{}", it["spec"]["myASN"], bfd.join("\n")));
            for part in [rest.join("\n")].into_iter().chain(bfd) {
                std::fs::write("/run/frr/change.conf", part + "\n")?;
                process::feed(&["vtysh", "--no-fork", "--inputfile", "/run/frr/change.conf"], "").await?;
            }
        }
        Ok(())
    }
}

fn sessions(peers: &[&Value], profiles: &[Value]) -> Result<String> {
    let mut config = String::new();
    let Some(first) = peers.first() else { return Ok(config) };
    config += "bgp route-map delay-timer 1\nroute-map nothing deny 1\nexit\nbfd\n";
    for profile in profiles {
        writeln!(config, " profile {}", name(profile))?;
        for (field, setting) in [
            ("receiveInterval", "receive-interval"),
            ("transmitInterval", "transmit-interval"),
            ("detectMultiplier", "detect-multiplier"),
        ] {
            if let Some(value) = profile["spec"].get(field) {
                writeln!(config, "  {setting} {value}")?;
            }
        }
        config += " exit\n";
    }
    config += "exit\n";
    for peer in peers {
        writeln!(config, "route-map {} deny 65535\nexit", name(peer))?;
    }
    writeln!(
        config,
        "router bgp {}\n no bgp ebgp-requires-policy\n no bgp network import-check\n no bgp default ipv4-unicast",
        first["spec"]["myASN"]
    )?;
    for peer in peers {
        let spec = &peer["spec"];
        let neighbor = format!(" neighbor {}", text(&spec["peerAddress"]));
        writeln!(
            config,
            "{neighbor} remote-as {}",
            spec["dynamicASN"].as_str().map_or(spec["peerASN"].to_string(), String::from)
        )?;
        if let Some(seconds) = text(&spec["connectTime"]).strip_suffix('s') {
            writeln!(config, "{neighbor} timers connect {seconds}")?;
        }
        if let Some(hold) = text(&spec["holdTime"]).strip_suffix('s').and_then(|it| it.parse::<u32>().ok()) {
            writeln!(config, "{neighbor} timers {} {hold}", hold / 3)?;
        }
        if spec["ebgpMultiHop"] == true {
            writeln!(config, "{neighbor} ebgp-multihop")?;
        }
        for (field, setting) in [("password", "password"), ("bfdProfile", "bfd profile")] {
            if let Some(value) = spec[field].as_str() {
                writeln!(config, "{neighbor} {setting} {value}")?;
            }
        }
        let own = if text(&spec["peerAddress"]).contains(':') { "ipv6" } else { "ipv4" };
        for family in ["ipv4", "ipv6"].into_iter().filter(|it| *it == own || spec["dualStackAddressFamily"] == true) {
            writeln!(
                config,
                " address-family {family} unicast\n{neighbor} activate\n{neighbor} route-map nothing in\n{neighbor} route-map {} out\n exit-address-family",
                name(peer)
            )?;
        }
    }
    Ok(config + "exit\n")
}
