//! The files in a router's `/etc/frr`.

use super::{Router, Session, Speaker};
use crate::{archive::File, templates};
use itertools::Itertools;
use serde_json::{Value, json};

/// The limit keeps the daemons from sizing their tables by a huge file limit, as MetalLB does for its own.
const DAEMONS: &str =
    "bgpd=yes\nbfdd=yes\nvtysh_enable=yes\nMAX_FDS=4096\nfrr_global_options=\"-A 127.0.0.1 --limit-fds 4096\"\n";

impl Router {
    pub fn files(&self) -> Vec<File> {
        let files = [
            ("daemons", DAEMONS.into()),
            ("vtysh.conf", "service integrated-vtysh-config\n".into()),
            ("frr.conf", self.config()),
        ];
        files.into_iter().map(|(name, text): (_, String)| File::public(format!("/etc/frr/{name}"), text)).collect()
    }

    pub fn config(&self) -> String {
        let session = |it: &Session| {
            json!({
                "peer": it.peer, "address": it.address, "local": it.local, "asn": it.asn, "multihop": it.multihop,
                "password": it.password, "profile": profile(it)["name"],
                // MetalLB's speakers only dial out.
                "passive": matches!(it.speaker, Speaker::MetalLb { .. }),
                "reflected": it.speaker == Speaker::Router && it.asn == self.asn,
            })
        };
        let family = |(name, ipv6): (&str, bool)| {
            let sessions = self
                .sessions
                .iter()
                .filter(|it| it.dual_stack || it.address.is_ipv6() == ipv6)
                .map(session)
                .collect_vec();
            json!({"name": name, "sessions": sessions, "networks": self.networks.iter().filter(|it| it.addr().is_ipv6() == ipv6).collect_vec()})
        };
        let values = json!({
            "name": self.name, "asn": self.asn, "id": self.id, "pools": self.pools,
            "profiles": self.sessions.iter().map(profile).filter(|it| !it.is_null()).unique_by(Value::to_string).collect_vec(),
            "sessions": self.sessions.iter().map(session).collect_vec(),
            "families": ([("ipv4", false), ("ipv6", true)].map(family)),
        });
        templates::render("frr.conf", &values)
            + &self.extra.iter().flat_map(|it| it.lines()).map(|line| format!("{line}\n")).join("")
    }
}

/// The mirror of the other end's profile, so that the timers negotiated are the ones asked for.
fn profile(session: &Session) -> Value {
    let Some(theirs) = &session.bfd else { return Value::Null };
    let (mut receive, mut transmit) =
        (theirs.transmit_interval.map_or(300, |it| it.0), theirs.receive_interval.map_or(300, |it| it.0));
    if session.speaker == Speaker::Router {
        // Both ends of a link take the profile as it is written.
        (receive, transmit) = (transmit, receive);
    }
    let multiplier = theirs.detect_multiplier.map_or(3, |it| it.0);
    json!({"name": format!("rx{receive}-tx{transmit}-x{multiplier}"), "receive": receive, "transmit": transmit, "multiplier": multiplier})
}
