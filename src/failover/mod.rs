//! Measured failover: traffic runs, a fault strikes, and the lab is put right again, for each of several trials.

mod measurement;
mod recorder;
mod trial;

pub use measurement::Measurement;

use crate::{
    cluster::vigil::{Finding, Vigil},
    engine::{Container, Engine},
    error::{Error, Result},
    faults::Injector,
    lab::{Name, fault::Fault, step::Failover},
    plan::{Member, Plan, Purpose},
    readiness::Verdict,
    retry::briefly,
    router::{self, State},
};
use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use recorder::{Recorder, Recording};
use std::{collections::BTreeSet, net::SocketAddr, time::Duration};
use trial::Trial;

/// So many requests in a row must be answered before a fault, and twice as many after it.
const STEADY: usize = 40;

pub struct Experiment<'a> {
    pub injector: Injector<'a>,
    pub settings: &'a Failover,
    pub vigil: &'a Vigil,
    /// Hears of a container before the fault stops it.
    pub stopping: &'a (dyn Fn(&Container) + Sync),
}

struct Scene<'a> {
    client: &'a Member,
    router: Option<&'a Member>,
    to: SocketAddr,
    /// The longest that a failover can take here.
    patience: SignedDuration,
}

/// Lifts the fault of a trial that Ctrl-C or a deadline cuts short.
struct Unfinished<'a> {
    plan: &'a Plan,
    fault: &'a Fault,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        let Self { plan, fault } = *self;
        let lift =
            async || briefly(|| async { Injector { engine: &Engine::connect().await?, plan }.lift(fault).await }).await;
        if let Err(error) = crate::process::finish_now(lift) {
            tracing::error!(%error, %fault, "a fault is left in force");
        }
    }
}

impl Experiment<'_> {
    pub async fn measure(&self, client: &Name) -> Result<Measurement> {
        let Injector { engine, plan } = self.injector;
        let ((client, router), to) = (plan.observers(client, self.settings)?, plan.target(self.settings)?);
        let mut scene = Scene { client, router, to, patience: SignedDuration::ZERO };
        self.warm_up(&scene).await?;
        let containers = plan.routers.iter().map(|it| plan.lab.container_name(&it.name)).collect_vec();
        let states = join_all(containers.iter().map(|it| router::ask(engine, it)).collect_vec()).await;
        // One that an earlier fault has halted has nothing to come back to.
        let before = containers.iter().zip(states).filter_map(|(name, it)| Some((name, it.ok()?.ok()?))).collect_vec();
        let hold = before.iter().flat_map(|(_, it)| it.sessions.values()).map(|it| it.hold_time_ms).max();
        scene.patience = SignedDuration::from_millis(hold.unwrap_or(60_000) + 5_000);
        let neighbour = self.injector.neighbour(client, to).await?;
        let mut trials = Vec::new();
        for number in 1..=self.settings.trials.map_or(3, |it| it.0) {
            let mut wait = self.vigil.wait();
            wait.record(vec![Finding::about(format!("trial {number}"), Verdict::waiting("it is running"))]);
            let trial = self.trial(&scene).await;
            wait.record(Vec::new());
            trials.push(trial.map_err(|it| it.within(format!("trial {number}")))?);
            try_join_all(before.iter().map(|(name, state)| self.recovery(name, state, to)).collect_vec()).await?;
            // An L2 address returns to its first node once that is back.
            let is_back = || async {
                let verdict = Verdict::when(
                    self.injector.neighbour(client, to).await? == neighbour,
                    || "another node still has it",
                );
                Ok(vec![Finding::about(to.ip().to_string(), verdict)])
            };
            self.vigil.poll(Duration::from_millis(500), is_back).await?;
        }
        let (fault, client, router) =
            (self.settings.fault.clone(), client.name.clone(), router.map(|it| it.name.clone()));
        Ok(Measurement { fault, client, router, to, trials })
    }

    /// Starts the traffic, and returns once it is answered.
    async fn warm_up(&self, scene: &Scene<'_>) -> Result<Recorder> {
        let (Injector { engine, plan }, router) = (self.injector, scene.router.map(|it| &*it.container));
        let mut recorder = Recorder::start(engine, &scene.client.container, router, scene.to).await?;
        let is_answered =
            |it: &Recording| it.is_steady(STEADY, Timestamp::MIN) && router.is_none() == it.routes.is_empty();
        // A new Service is announced by one node after another.
        let victim = plan.victims(&self.settings.fault)?[0];
        let announces = matches!(victim.purpose, Purpose::Node { .. })
            && scene.router.is_some_and(|it| it.networks.contains(&victim.networks[0]))
            && plan.bgp_pools().iter().any(|it| it.contains(&scene.to.ip()));
        let is_shared = |(_, hops): &(_, BTreeSet<_>)| {
            hops.len() > 1 && victim.attachments[0].addresses().any(|it| hops.contains(&it))
        };
        let is_ready = |it: &Recording| is_answered(it) && (!announces || it.routes.last().is_some_and(is_shared));
        recorder.until(|it| is_ready(it) || it.settled().len() > 2000).await?;
        match is_answered(&recorder.recording) {
            true => Ok(recorder),
            false => Err(Error::failed(format!(
                "{} does not answer `{}` even before the fault",
                scene.to, scene.client.name
            ))),
        }
    }

    async fn trial(&self, scene: &Scene<'_>) -> Result<Trial> {
        let (engine, fault, router) =
            (self.injector.engine, &self.settings.fault, scene.router.map(|it| &*it.container));
        let mut recorder = self.warm_up(scene).await?;
        let observe = async {
            let asked = recorder.recording.now();
            let began = self.injector.inject(fault, self.stopping).await?.unwrap_or(asked);
            let is_over = |it: &Recording| {
                it.is_steady(2 * STEADY, trial::withdrawal(it, began).unwrap_or(began)) && trial::was_felt(it, began)
            };
            recorder.until(|it| is_over(it) || it.now().duration_since(began) > scene.patience).await?;
            let (recording, waited) = (&recorder.recording, scene.patience.as_secs());
            if !is_over(recording) {
                return Err(Error::failed(match trial::was_felt(recording, began) {
                    true => format!("nothing took over: requests to {} still fail {waited}s after `{fault}`", scene.to),
                    false => format!(
                        "`{fault}` is not on the path to {}: in {waited}s no request failed and no route changed",
                        scene.to
                    ),
                }));
            }
            let log = match router {
                Some(name) => engine.run(name, &["tail", "-n", "2000", router::LOG]).await?.text(),
                None => String::new(),
            };
            Ok(Trial::of(recording, &log, began))
        };
        let unfinished = Unfinished { plan: self.injector.plan, fault };
        let trial = observe.await;
        self.injector.lift(fault).await?;
        std::mem::forget(unfinished);
        trial
    }

    /// Waits until a router has every session that it had, and every next hop to the target and to the lab's networks.
    async fn recovery(&self, router: &Name, before: &State, to: SocketAddr) -> Result<()> {
        let check = || async {
            let now = router::ask(self.injector.engine, router).await?.unwrap_or_default();
            let sessions = before.sessions.iter().filter(|(_, it)| it.is_up()).map(|(address, it)| {
                let is_back = now.sessions.get(address).is_some_and(router::SessionState::is_up);
                Finding::about(
                    format!("session of {router} with {}", it.peer),
                    Verdict::when(is_back, || "it has not come back"),
                )
            });
            let networks = self.injector.plan.networks.iter().flat_map(|it| it.subnets()).map(|it| it.addr());
            let routes = networks.chain([to.ip()]).map(|address| {
                let is_back = before.next_hops(address).iter().all(|it| now.next_hops(address).contains(it));
                Finding::about(
                    format!("route to {address} on {router}"),
                    Verdict::when(is_back, || "it has not come back"),
                )
            });
            Ok(sessions.chain(routes).collect())
        };
        self.vigil.poll(Duration::from_millis(250), check).await
    }
}
