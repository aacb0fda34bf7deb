//! What a running router says of its sessions and routes. Every key of FRR's JSON is treated as optional.

use super::Session;
use crate::{
    engine::Engine,
    error::{Context, Result},
    json::Json,
    readiness::Verdict,
};
use ipnet::IpNet;
use serde::Serialize;
use serde_json::Value;
use std::{collections::BTreeMap, net::IpAddr, time::Duration};

pub const LOG: &str = "/tmp/frr.log";

/// The log comes too: a connection that FRR refuses on a passive session leaves no other trace.
const QUERY: [&str; 3] = [
    "sh",
    "-c",
    "vtysh -c 'show bgp neighbors json' -c 'show bfd peers json' -c 'show ip route bgp json' -c 'show ipv6 route bgp json' \
     && tail -n 500 /tmp/frr.log >&2",
];

/// The inner error is why FRR does not answer yet.
pub async fn ask(engine: &Engine, container: &str) -> Result<Result<State, String>> {
    let output = engine.run(container, &QUERY).await?;
    let log = String::from_utf8_lossy(&output.stderr);
    let complaint = crate::process::last_lines(&log, 1);
    Ok(State::parse(&output.stdout, &log)
        .map_err(|error| if complaint.is_empty() { error.to_string() } else { complaint }))
}

/// A speaker that is still taking in a changed configuration gets this long to come right.
const SETTLING: Duration = Duration::from_secs(15);

#[derive(Debug, Default, Clone, Serialize)]
pub struct State {
    pub sessions: BTreeMap<IpAddr, SessionState>,
    /// The BGP routes that are in the kernel, with their next hops.
    pub routes: BTreeMap<IpNet, Vec<IpAddr>>,
}

#[derive(Debug, Default, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionState {
    pub peer: String,
    pub bgp: String,
    pub hold_time_ms: i64,
    pub last_error: Option<String>,
    pub bfd: Option<String>,
    /// How often the peer sends, by the negotiated timers.
    pub bfd_interval_ms: Option<i64>,
    /// How long a silent peer goes unnoticed, by the negotiated timers.
    pub bfd_detection_ms: Option<i64>,
}

impl SessionState {
    pub fn is_up(&self) -> bool {
        self.bgp == "Established" && self.bfd.as_deref().is_none_or(|it| it == "up")
    }
}

/// The reason in a line like `%NOTIFICATION: sent to neighbor 10.0.0.2 2/2 (OPEN Message Error/Bad Peer AS) 4 bytes`,
/// unless the session has changed state since.
fn logged_notification(log: &str, address: IpAddr) -> Option<&str> {
    let is_about = |line: &&str| {
        line.split_once("neighbor ")
            .is_some_and(|(_, rest)| rest.split([' ', '(']).next() == Some(&address.to_string()))
    };
    let last =
        log.lines().rev().filter(|it| it.contains("%NOTIFICATION") || it.contains("%ADJCHANGE")).find(is_about)?;
    Some(last.split_once("%NOTIFICATION")?.1.rsplit_once(" (")?.1.split_once(')')?.0)
}

impl State {
    /// Takes the standard output and standard error of [`QUERY`].
    pub fn parse(output: &[u8], log: &str) -> Result<Self> {
        let documents: Vec<Value> = serde_json::Deserializer::from_slice(output)
            .into_iter()
            .collect::<Result<_, _>>()
            .context("FRR's answer is not JSON")?;
        let [neighbours, bfd, routes @ ..] = documents.as_slice() else {
            return None.context("FRR's answer is incomplete");
        };
        let fields = |value: &'_ Value| value.as_object().cloned().into_iter().flatten();
        let mut state = Self::default();
        for (address, neighbour) in fields(neighbours).filter_map(|(key, it)| Some((key.parse::<IpAddr>().ok()?, it))) {
            let bfd = bfd
                .items()
                .iter()
                .filter(|it| it["peer"].text().parse() == Ok(address))
                .max_by_key(|it| it["status"] == "up");
            let up = bfd.filter(|it| it["status"] == "up");
            let interval = |it: &Value| it["receive-interval"].count().max(it["remote-transmit-interval"].count());
            let session = SessionState {
                peer: neighbour["nbrDesc"].text().into(),
                bgp: neighbour["bgpState"].text().into(),
                hold_time_ms: neighbour["bgpTimerHoldTimeMsecs"].count(),
                last_error: logged_notification(log, address)
                    .or(neighbour["lastNotificationReason"].as_str())
                    .map(String::from),
                bfd: bfd.map(|it| it["status"].text().into()),
                bfd_interval_ms: up.map(interval),
                bfd_detection_ms: up.map(|it| interval(it) * it["remote-detect-multiplier"].count()),
            };
            state.sessions.insert(address, session);
        }
        for (prefix, entries) in
            routes.iter().flat_map(fields).filter_map(|(key, it)| Some((key.parse::<IpNet>().ok()?, it)))
        {
            let hops =
                entries.items().iter().filter(|it| it["installed"] == true).flat_map(|it| it["nexthops"].items());
            // A next hop behind another router is listed as recursive, beside the hop that resolves it.
            let used = hops.filter(|it| {
                it["active"] == true && it["resolver"] != true && (it["fib"] == true || it["recursive"] == true)
            });
            let hops: Vec<_> = used.filter_map(|it| it["ip"].text().parse().ok()).collect();
            state.routes.extend((!hops.is_empty()).then_some((prefix, hops)));
        }
        Ok(state)
    }

    pub fn judge(&self, expected: &Session) -> Verdict {
        match self.sessions.get(&expected.address) {
            None => Verdict::Stuck("the router has no such neighbour".into(), SETTLING),
            Some(it) if it.bgp != "Established" => match &it.last_error {
                Some(error) if error.contains("OPEN") => {
                    let advice = if error.contains("Bad Peer AS") {
                        format!(" (wrong ASN: `{}` should have AS {})", expected.peer, expected.asn)
                    } else {
                        String::new()
                    };
                    Verdict::Stuck(format!("BGP is refused: {error}{advice}"), SETTLING)
                }
                // Some versions of FRR hold BGP back until BFD is up. BFD never backs off, so it has had its chance by then.
                _ if expected.bfd.is_some() && it.bfd.as_deref() != Some("up") => {
                    let bfd = it.bfd.as_deref().unwrap_or("not running on the router");
                    Verdict::Stuck(
                        format!(
                            "BGP is {} and BFD is {bfd}: BFD runs on one end only, or the peer is out of reach",
                            it.bgp
                        ),
                        SETTLING * 3,
                    )
                }
                Some(error) => Verdict::Waiting(format!("BGP is {}, after {error}", it.bgp)),
                None if expected.password.is_some() => {
                    Verdict::Waiting(format!("BGP is {}, as it also is when the passwords differ", it.bgp))
                }
                None => Verdict::Waiting(format!("BGP is {}", it.bgp)),
            },
            Some(it) => match it.bfd.as_deref() {
                _ if expected.bfd.is_none() => Verdict::Ready,
                Some("up") => Verdict::Ready,
                Some(other) => Verdict::Stuck(
                    format!("BGP is Established, but BFD is {other}: BFD runs on one end only, the router's"),
                    SETTLING,
                ),
                None => Verdict::Stuck(
                    "BGP is Established, but the router has no BFD session: BFD runs on one end only, the peer's"
                        .into(),
                    SETTLING,
                ),
            },
        }
    }

    /// The next hops of the most specific route to an address.
    pub fn next_hops(&self, address: IpAddr) -> &[IpAddr] {
        let covering = self.routes.iter().filter(|(prefix, _)| prefix.contains(&address));
        covering.max_by_key(|(prefix, _)| prefix.prefix_len()).map_or(&[], |(_, hops)| hops)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_notification_counts_only_for_its_own_neighbour_and_until_the_session_changes(own in 1..30_u8, lines in proptest::collection::vec((1..30_u8, any::<bool>()), 0..20)) {
            let line = |(index, (host, refused)): (usize, &(u8, bool))| match refused {
                true => format!("%NOTIFICATION: sent to neighbor 10.0.0.{host} 2/2 (reason {index}) 4 bytes\n"),
                false => format!("%ADJCHANGE: neighbor 10.0.0.{host}(peer) in vrf default Up\n"),
            };
            let log: String = lines.iter().enumerate().map(line).collect();
            let expected = lines.iter().rposition(|it| it.0 == own).filter(|it| lines[*it].1).map(|it| format!("reason {it}"));
            prop_assert_eq!(logged_notification(&log, [10, 0, 0, own].into()), expected.as_deref());
        }
    }
}
