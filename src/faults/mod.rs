//! Injects faults into a lab's containers, ends them, and finds those in force. The host's own network is never touched.

pub mod tc;

use crate::{
    cluster::vigil::Vigil,
    engine::{Container, Engine},
    error::{Context, Error, Result},
    json::Json,
    lab::{
        Name,
        fault::{Fault, Link},
    },
    node::systemd::await_systemd,
    plan::{Member, Plan, Purpose},
    store::Store,
};
use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use std::{mem::discriminant, net::SocketAddr, time::Duration};
use tc::{Effect, Mark};

#[derive(Clone, Copy)]
pub struct Injector<'a> {
    pub engine: &'a Engine,
    pub plan: &'a Plan,
}

/// A line of bash that prints the time. All of a lab's containers share one kernel, and so one clock.
const PRINT_TIME: &str = "echo $EPOCHREALTIME";

/// Takes what [`PRINT_TIME`] printed, whatever the locale's decimal sign.
pub fn time(text: &str) -> Option<Timestamp> {
    Timestamp::from_microsecond(text.trim().replace(['.', ','], "").parse().ok()?).ok()
}

async fn shell(engine: &Engine, container: &str, script: &str) -> Result<String> {
    let output = engine.run(container, &["bash", "-ec", script]).await?;
    if String::from_utf8_lossy(&output.stderr).contains("qdisc kind is unknown") && script.contains("netem") {
        return Err(Error::failed("the engine's kernel has no netem, which a delay needs")
            .hint("`sudo modprobe sch_netem` on the engine's machine"));
    }
    Ok(output.checked(&format!("`tc` in `{container}`"))?.text())
}

async fn marks(engine: &Engine, container: &str) -> Result<Vec<Mark>> {
    match engine.run(container, &["bash", "-ec", tc::LIST]).await? {
        // Without the programs, no fault can have gone in.
        output if matches!(output.code, 126 | 127) => Ok(Vec::new()),
        output => Ok(tc::marks(&output.checked(&format!("`tc` in `{container}`"))?.text())),
    }
}

/// Thaws a container, and takes away the marks that are `chosen`.
pub async fn clear(
    engine: &Engine,
    store: &Store,
    container: &Container,
    chosen: impl Fn(&Mark) -> bool,
) -> Result<()> {
    let (name, mut kept) = (&container.name, Vec::new());
    if container.is_paused() {
        engine.set_paused(name, false).await?;
    }
    if (container.is_paused() || container.is_running()) && store.faulted().contains(name) {
        let gone: Vec<_>;
        (gone, kept) = marks(engine, name).await?.into_iter().partition(chosen);
        if !gone.is_empty() {
            shell(engine, name, &gone.iter().map(|it| &it.removal).join("\n")).await?;
        }
    }
    store.set_faulted(name, !kept.is_empty())
}

impl Injector<'_> {
    async fn containers<'m>(
        self,
        members: impl IntoIterator<Item = &'m Member>,
    ) -> Result<Vec<(&'m Member, Container)>> {
        let all = self.engine.containers().await?.into_iter().filter(|it| it.lab() == &**self.plan.lab.name());
        let mut all: std::collections::HashMap<_, _> = all.map(|it| (it.name.clone(), it)).collect();
        let find = |it: &'m Member| {
            Ok((
                it,
                all.remove(&*it.container).with_context(|| format!("container `{}` does not exist", it.container))?,
            ))
        };
        members.into_iter().map(find).collect()
    }

    /// `stopping` hears of a container before it is stopped. Returns when a link's fault took hold.
    pub async fn inject(self, fault: &Fault, stopping: impl Fn(&Container)) -> Result<Option<Timestamp>> {
        let (engine, victims) = (self.engine, self.containers(self.plan.victims(fault)?).await?);
        let first = &victims[0].1;
        let scripts = match fault {
            Fault::Heal(_) => return self.lift(fault).await.map(|()| None),
            Fault::Freeze(_) if first.is_paused() => return Ok(None),
            Fault::Freeze(_) => return engine.set_paused(&first.name, true).await.map(|()| None),
            Fault::Stop(_) => {
                stopping(first);
                return engine.stop(&first.name, Duration::ZERO).await.map(|()| None);
            }
            Fault::Link(harm, link) => vec![tc::harm(*harm, &self.plan.interfaces(link)?.1)],
            Fault::Partition([near, _]) => {
                let all = try_join_all(victims.iter().map(|it| self.stranger(it.0)).collect_vec()).await?;
                let (one, other) = all.split_at(near.len());
                let shun = |(index, (member, _)): (usize, &(&Member, _))| {
                    let interfaces = member.attachments.iter().map(|it| it.ipv4).collect_vec();
                    tc::shun(if index < one.len() { other } else { one }, &interfaces)
                };
                victims.iter().enumerate().map(shun).collect()
            }
        };
        let store = Store::of(self.plan.lab.name())?;
        let run = async |name: &str, script| {
            store.set_faulted(name, true)?;
            let printed = shell(engine, name, &format!("{script}{PRINT_TIME}")).await?;
            // Again, in case another fault was lifted meanwhile.
            store.set_faulted(name, true).map(|()| printed)
        };
        let runs = victims.iter().zip(scripts).map(|((_, it), script)| run(&it.name, script));
        Ok(try_join_all(runs.collect_vec()).await?.iter().filter_map(|it| time(it)).min())
    }

    /// The member that a client's neighbour table has for an address, if that is on its own network.
    pub async fn neighbour(self, client: &Member, to: SocketAddr) -> Result<Option<Name>> {
        let script = r#"timeout 1 bash -c "exec 3<>/dev/tcp/$0/$1"; ip neighbour show "$0""#;
        let command = ["bash", "-c", script, &to.ip().to_string(), &to.port().to_string()].map(String::from);
        let entry = self.engine.run(&client.container, &command).await?.text().replace(':', "");
        let beside = |it: &&Member| !entry.is_empty() && it.networks.iter().any(|it| client.networks.contains(it));
        for member in self.plan.members.iter().filter(beside).collect_vec() {
            if self.stranger(member).await?.hardware.iter().any(|it| entry.contains(&hex::encode(it))) {
                return Ok(Some(member.name.clone()));
            }
        }
        Ok(None)
    }

    async fn stranger(self, member: &Member) -> Result<tc::Stranger> {
        let container = self.engine.inspect(&member.container).await?.unwrap_or_default();
        let endpoints = container["NetworkSettings"]["Networks"].as_object().into_iter().flat_map(|it| it.values());
        let hardware =
            |it: &serde_json::Value| hex::decode(it["MacAddress"].text().replace(':', "")).ok()?.try_into().ok();
        Ok(tc::Stranger {
            address: member.attachments[0].ipv4,
            addresses: member.attachments.iter().flat_map(|it| it.addresses()).collect(),
            hardware: endpoints.filter_map(hardware).collect(),
        })
    }

    /// Ends one fault and leaves the others. For `heal`, ends those that it means.
    pub async fn lift(self, fault: &Fault) -> Result<()> {
        let victims = self.plan.victims(fault)?;
        let is_victim = |address| victims.iter().any(|it| it.attachments.iter().any(|it| it.ipv4 == address));
        let interfaces = if let Fault::Link(_, link) = fault { self.plan.interfaces(link)?.1 } else { Vec::new() };
        let chosen = |mark: &Mark| match (fault, mark.effect) {
            (Fault::Link(harm, _), Effect::Harm(it)) => {
                discriminant(harm) == discriminant(&it) && interfaces.contains(&mark.interface)
            }
            (Fault::Partition(_) | Fault::Heal(_), Effect::Shuns(other)) if is_victim(other) => true,
            (Fault::Heal(_), _) => is_victim(mark.interface),
            _ => false,
        };
        let (engine, store) = (self.engine, Store::of(self.plan.lab.name())?);
        let lift = async |member: &Member, container: &Container| {
            // One that is no victim may still be the other side of a partition.
            let is_victim = victims.iter().any(|it| it.name == member.name);
            if is_victim || container.is_running() {
                clear(engine, &store, container, chosen).await?;
            }
            if is_victim && !container.is_running() && !container.is_paused() && !container.is_new() {
                engine.start(&container.name).await?;
                if matches!(member.purpose, Purpose::Node { .. }) {
                    await_systemd(engine, &container.name, false, &Vigil::new(true, drop)).await?;
                }
            }
            Ok::<_, Error>(())
        };
        let touched =
            if matches!(fault, Fault::Heal(_)) { self.plan.members.iter().collect() } else { victims.clone() };
        let containers = self.containers(touched).await?;
        try_join_all(containers.iter().map(|(member, it)| lift(member, it)).collect_vec()).await.map(drop)
    }

    pub async fn in_force(self) -> Result<Vec<Fault>> {
        let faulted = Store::of(self.plan.lab.name())?.faulted();
        let containers = self.engine.containers().await?;
        let own = containers.iter().filter(|it| it.lab() == &**self.plan.lab.name());
        let own = own.filter_map(|it| Some((self.plan.member(&it.name.parse().ok()?)?, it)));
        let of = async |member: &Member, container: &Container| {
            Ok::<_, Error>(match container {
                it if it.is_paused() => vec![Fault::Freeze(member.name.clone())],
                it if !it.is_running() => vec![Fault::Stop(member.name.clone())],
                it if faulted.contains(&it.name) => {
                    marks(self.engine, &it.name).await?.iter().filter_map(|it| self.spell(member, it)).collect()
                }
                _ => Vec::new(),
            })
        };
        let found = try_join_all(own.map(|(member, it)| of(member, it)).collect_vec()).await?;
        Ok(found.into_iter().flatten().sorted_by_key(Fault::to_string).dedup().collect())
    }

    fn spell(self, member: &Member, mark: &Mark) -> Option<Fault> {
        Some(match mark.effect {
            Effect::Harm(harm) => {
                let network = &member.networks[member.attachments.iter().position(|it| it.ipv4 == mark.interface)?];
                let toward = (member.networks.len() > 1).then(|| network.clone());
                Fault::Link(harm, Link { member: member.name.clone(), toward })
            }
            Effect::Shuns(address) => {
                let other = self.plan.members.iter().find(|it| it.attachments[0].ipv4 == address)?;
                let mut sides: [Vec<Name>; 2] = [member, other].map(|it| vec![it.name.clone()]);
                sides.sort();
                Fault::Partition(sides)
            }
        })
    }
}
