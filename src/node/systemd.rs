//! When a node that has been started may be given commands.

use crate::{
    cluster::vigil::{Finding, Vigil},
    engine::Engine,
    error::{Error, Result},
    json::Json,
    readiness::Verdict,
};
use futures::TryStreamExt;
use std::time::Duration;

/// On cgroup v2, a command that runs before systemd has moved its processes lands in the root cgroup and breaks the kubelet.
pub async fn await_systemd(engine: &Engine, node: &str, was_running: bool, vigil: &Vigil) -> Result<()> {
    let state = engine.inspect(node).await?.unwrap_or_default()["State"].take();
    let since = state["StartedAt"].text().parse::<jiff::Timestamp>().map_or(0, |it| it.as_second());
    // Long after boot, the line may have been rotated out of the log.
    if was_running && jiff::Timestamp::now().as_second() - since > 60 {
        return Ok(());
    }
    let mut wait = vigil.wait();
    let (mut output, mut line) = (std::pin::pin!(engine.output(node, since, true)), String::new());
    while let Some(text) = output.try_next().await? {
        line += &text;
        if line.contains("Reached target") && line.contains("Multi-User System") {
            wait.record(Vec::new());
            return Ok(());
        }
        if line.contains("detected cgroup v1") {
            // That comes from the entrypoint, before there is a systemd to start the kubelet with.
            let check = || async {
                let is_active = engine.run(node, &["systemctl", "is-active", "containerd"]).await?.code == 0;
                Ok(vec![Finding::about("containerd", Verdict::when(is_active, || "it has not started"))])
            };
            wait.record(Vec::new());
            return vigil.poll(Duration::from_millis(200), check).await;
        }
        if let Some((whole, rest)) = line.rsplit_once('\n') {
            let last = console::strip_ansi_codes(whole.lines().last().unwrap_or_default()).into_owned();
            wait.record(vec![Finding::about("booting", Verdict::Waiting(last))]);
            line = rest.into();
        }
    }
    match engine.inspect(node).await?.is_some_and(|it| it["State"]["Running"] == true) {
        true => Err(Error::transient(format!("the log of `{node}` broke off"))),
        false => Err(engine.post_mortem(node).await),
    }
}
