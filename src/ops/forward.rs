//! `forward`: LoadBalancer Services on this machine's loopback.
//!
//! Each connection is relayed by a command in one of the lab's containers, so it needs nothing but the engine's API.

use super::Lab;
use crate::{
    engine::{Attached, Engine},
    error::{Context, Error, Result},
    json::Json,
    lab::Name,
    object::ingress_addresses,
    plan::Plan,
    steps::{Options, traffic::is_probe},
};
use bollard::container::LogOutput;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Service;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use serde::Serialize;
use serde_json::json;
use std::{
    collections::{BTreeMap, HashMap},
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

const RELAY: &str =
    r#"exec 3<>"/dev/tcp/$0/$1" 4<&0 || exit; { cat <&4 >&3; kill $$; } >/dev/null 2>&1 & exec cat <&3"#;
/// bash cannot half-close a socket. A client that has finished sending is served until the answer pauses for this long.
const LINGER: Duration = Duration::from_secs(30);

/// A Service's port, as it comes, moves or goes.
#[derive(Clone, Serialize)]
pub struct Forwarding {
    pub cluster: Name,
    pub service: String,
    pub port: u16,
    pub local: SocketAddr,
    /// None once it is gone.
    pub remote: Option<SocketAddr>,
}

/// The Service's address, and the container that asks for it.
type Route = (SocketAddr, Name);

/// Runs until it is dropped.
pub async fn forward(lab: &Lab, options: &Options, mut tell: impl FnMut(&Forwarding)) -> Result<()> {
    let (engine, plan) = lab.running().await?;
    let (mut caches, mut changes) = (Vec::new(), Vec::new());
    for (index, cluster) in plan.lab.own_clusters() {
        let (cache, writer) = reflector::store();
        let services = kube::Api::<Service>::all(lab.client(Some(cluster.name())).await?);
        changes.push(watcher(services, watcher::Config::default()).default_backoff().reflect(writer).boxed());
        caches.push((index, cache));
    }
    caches.first().with_context(|| format!("lab `{}` has no cluster that kindlab made", lab.name()))?;
    let mut changes = futures::stream::select_all(changes).ready_chunks(256);
    let mut open: HashMap<_, (Forwarding, watch::Sender<Route>, JoinSet<()>)> = HashMap::new();
    while let Some(batch) = changes.next().await {
        batch
            .iter()
            .find_map(|it| it.as_ref().err())
            .inspect(|it| options.note(&format!("cannot follow the Services: {it}")));
        let wanted: BTreeMap<_, _> = caches.iter().flat_map(|(index, it)| ports(&plan, *index, &it.state())).collect();
        for (_, (gone, _, mut listener)) in open.extract_if(|key, _| !wanted.contains_key(key)).collect_vec() {
            listener.shutdown().await;
            tell(&Forwarding { remote: None, ..gone });
        }
        for (key, route) in wanted {
            let remote = Some(route.0);
            if let Some((known, sender, _)) = open.get(&key) {
                if sender.send_replace(route.clone()) != route {
                    tell(&Forwarding { remote, ..known.clone() });
                }
                continue;
            }
            let ((cluster, service, port), (sender, receiver)) = (key.clone(), watch::channel(route));
            let listener = listen(port).await?;
            let new =
                Forwarding { cluster, service, port, remote, local: listener.local_addr().context("cannot listen")? };
            tell(&new);
            open.insert(
                key,
                (new, sender, JoinSet::from_iter([serve(listener, engine.clone(), receiver, options.clone())])),
            );
        }
    }
    Ok(())
}

fn ports(plan: &Plan, cluster: usize, services: &[Arc<Service>]) -> Vec<((Name, String, u16), Route)> {
    let mut all = Vec::new();
    for service in services.iter().map(|it| json!(**it)).filter(|it| !is_probe(it)) {
        let name = format!("{}/{}", service["metadata"]["namespace"].text(), service["metadata"]["name"].text());
        let Some(address) = ingress_addresses(&service).first().copied() else { continue };
        for port in service["spec"]["ports"]
            .items()
            .iter()
            .filter(|it| it["protocol"] == "TCP")
            .map(|it| it["port"].count() as u16)
        {
            let route = (SocketAddr::new(address, port), plan.vantage(cluster, address).container.clone());
            all.push(((plan.cluster(cluster).name().clone(), name.clone(), port), route));
        }
    }
    all
}

/// On the Service's own port, with 8000 added to a privileged one, or else on the next that is free.
async fn listen(port: u16) -> Result<TcpListener> {
    for port in (if port < 1024 { port + 8000 } else { port }..=u16::MAX).take(100).chain([0]) {
        if let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            return Ok(listener);
        }
    }
    Err(Error::failed("no port is free on loopback"))
}

async fn serve(listener: TcpListener, engine: Engine, route: watch::Receiver<Route>, options: Options) {
    let mut relays = JoinSet::new();
    loop {
        tokio::select! {
            Ok((socket, _)) = listener.accept() => drop(relays.spawn(relay(socket, engine.clone(), route.borrow().clone()))),
            Some(ended) = relays.join_next() => if let Ok(Err(error)) = ended { options.note(&error.to_string()) },
            else => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn relay(mut socket: TcpStream, engine: Engine, (to, from): Route) -> Result<()> {
    let command = ["bash", "-c", RELAY, &to.ip().to_string(), &to.port().to_string()].map(String::from);
    let Attached { mut input, mut output, .. } = engine.attach(&from, &command, json!({"AttachStdin": true})).await?;
    let _ = socket.set_nodelay(true);
    let ((mut reader, mut writer), heard) = (socket.split(), tokio::sync::Notify::new());
    let send = async {
        let sent = tokio::io::copy(&mut reader, &mut input).await;
        while sent.is_ok() && tokio::time::timeout(LINGER, heard.notified()).await.is_ok() {}
    };
    let receive = async {
        while let Some(chunk) = output.try_next().await.context("a connection broke off")? {
            if let LogOutput::StdErr { message } = &chunk {
                let reason =
                    String::from_utf8_lossy(message).trim().rsplit(": ").next().unwrap_or_default().to_lowercase();
                return Err(Error::failed(reason).within(format!("cannot reach {to} from `{from}`")));
            }
            if writer.write_all(&chunk.into_bytes()).await.is_err() {
                break;
            }
            heard.notify_one();
        }
        Ok(())
    };
    tokio::select! { () = send => Ok(()), result = receive => result }
}
