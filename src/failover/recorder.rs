//! Traffic from a client, and a router's route to its target, as they happen.

use crate::{
    engine::{Engine, Lines},
    error::{Context, Result},
    faults::time,
};
use jiff::Timestamp;
use serde_json::json;
use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
};

/// A request has failed once this many more have been sent, which takes at least a quarter of a second.
const IN_FLIGHT: usize = 25;

/// The kernel completes handshakes for a frozen program, so a request needs a reply or a close.
///
/// Both scripts end with their standard input, and so with kindlab. Neither runs a program for each turn it takes.
const CONNECT: &str = r#"turn=0; trap "" PIPE
while read -t 0.01; [ $? -gt 128 ]; do
  sent=$EPOCHREALTIME; echo $sent
  kill ${tries[turn]}
  { exec 3<>"/dev/tcp/$0/$1" && { printf 'HEAD / HTTP/1.0\r\n\r\n' >&3; read -n 1 -u 3; echo $sent answered; }; } &
  tries[turn]=$!; turn=$(((turn + 1) % $2))
done 2>/dev/null; kill ${tries[@]}"#;
const FOLLOW: &str = r#"exec 3< <(echo; exec ip monitor route); monitor=$!
while read -u 3; do echo $EPOCHREALTIME $(ip -$1 route show match "$0" | grep -v ^default); done &
read; kill $monitor"#;

#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub sent: Timestamp,
    pub answered: bool,
}

#[derive(Default)]
pub struct Recording {
    pub(super) requests: Vec<Request>,
    /// The next hops after each change to the router's table.
    pub routes: Vec<(Timestamp, BTreeSet<IpAddr>)>,
}

impl Recording {
    /// The requests whose fate is known.
    pub fn settled(&self) -> &[Request] {
        &self.requests[..self.requests.len().saturating_sub(IN_FLIGHT + 1)]
    }

    /// The time on the lab's clock, to within one request.
    pub fn now(&self) -> Timestamp {
        self.requests.last().map_or(Timestamp::UNIX_EPOCH, |it| it.sent)
    }

    /// Whether the last `count` requests since a time were all answered.
    pub fn is_steady(&self, count: usize, since: Timestamp) -> bool {
        self.settled().iter().rev().take(count).filter(|it| it.answered && it.sent >= since).count() == count
    }
}

pub struct Recorder {
    client: Lines,
    router: Option<Lines>,
    pub recording: Recording,
}

impl Recorder {
    pub async fn start(engine: &Engine, client: &str, router: Option<&str>, to: SocketAddr) -> Result<Self> {
        let run = async |container: &str, script: &str, arguments: [String; 2]| {
            let command = ["bash", "-c", script, &to.ip().to_string(), &arguments[0], &arguments[1]].map(String::from);
            engine.attach(container, &command, json!({"AttachStdin": true})).await.map(|it| it.lines())
        };
        let router = match router {
            Some(name) => Some(run(name, FOLLOW, [if to.is_ipv4() { "4" } else { "6" }.into(), String::new()]).await?),
            None => None,
        };
        let client = run(client, CONNECT, [to.port().to_string(), IN_FLIGHT.to_string()]).await?;
        Ok(Self { client, router, recording: Recording::default() })
    }

    /// Records until `is_done`.
    pub async fn until(&mut self, is_done: impl Fn(&Recording) -> bool) -> Result<()> {
        let Self { client, router, recording } = self;
        while !is_done(recording) {
            let route = async {
                match router {
                    Some(lines) => lines.next().await,
                    None => std::future::pending().await,
                }
            };
            let (line, is_route) = tokio::select! { it = client.next() => (it, false), it = route => (it, true) };
            let line = line?.context("the recording broke off")?;
            let (at, rest) = line.split_once(' ').unwrap_or((&line, ""));
            let at = time(at).context("the container's `bash` is older than 5.0, and has no clock to read")?;
            if is_route {
                recording.routes.push((at, next_hops(rest)));
            } else if rest.is_empty() {
                recording.requests.push(Request { sent: at, answered: false });
            } else if let Some(request) = recording.requests.iter_mut().rfind(|it| it.sent == at) {
                request.answered = true;
            }
        }
        Ok(())
    }
}

/// Of what `ip route` prints, such as `10.0.0.1 nhid 7 proto bgp nexthop via inet6 fd00::2 dev eth0`.
fn next_hops(routes: &str) -> BTreeSet<IpAddr> {
    routes.split(" via ").skip(1).filter_map(|it| it.split(' ').take(2).find_map(|word| word.parse().ok())).collect()
}
