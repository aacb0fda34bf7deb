//! The stand-in for systemd, containerd, the kubelet and the add-ons' programs.
//!
//! It runs static pods, CoreDNS and FRR as plain processes, and derives all else from the applied objects.
//! It adds no delay of its own: probe periods and back-offs are not played.

mod api;
mod cni;
mod coredns;
mod credentials;
mod https;
pub mod images;
mod kube_proxy;
mod kubelet;
mod metallb;
mod pod;
mod pods;
mod process;
mod static_pods;

use anyhow::Result;
use std::{path::Path, time::Duration};
use tokio::signal::unix::{SignalKind, signal};

/// How often local state that sends no event is looked at.
const TICK: Duration = Duration::from_millis(20);
const SIGRTMIN_PLUS_3: i32 = 37;

/// PID 1. It runs the enabled one-shot units. `systemctl` starts the kubelet with SIGUSR1.
pub async fn init() -> Result<()> {
    let mut start_kubelet = signal(SignalKind::user_defined1())?;
    let mut halt = signal(SignalKind::from_raw(SIGRTMIN_PLUS_3))?;
    std::fs::create_dir_all("/var/log/pods")?;
    for unit in std::fs::read_dir("/etc/systemd/system/multi-user.target.wants").into_iter().flatten() {
        for command in std::fs::read_to_string(unit?.path())?.lines().filter_map(|it| it.strip_prefix("ExecStart=")) {
            if let Err(error) = process::feed(&command.split(' ').collect::<Vec<_>>(), "").await {
                println!("[FAILED] {error:#}");
            }
        }
    }
    println!("[  OK  ] Reached target multi-user.target - Multi-User System.");
    let unit = async {
        if !Path::new(kubelet::CONFIG).exists() {
            start_kubelet.recv().await;
        }
        for restarts in 1.. {
            let Err(error) = kubelet::run().await;
            process::log(process::JOURNAL, &format!("kubelet: {error:#}"));
            std::fs::write("/run/kubelet-restarts", format!("{restarts}\n")).ok();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! { _ = halt.recv() => Ok(()), () = unit => Ok(()) }
}

/// Repeats `attempt` until it works, logging each new reason why it did not.
async fn until<T, F: Future<Output = Result<T>>>(what: &str, mut attempt: impl FnMut() -> F) -> T {
    let mut last = String::new();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) if format!("{error:#}") == last => {}
            Err(error) => {
                last = format!("{error:#}");
                process::log(process::JOURNAL, &format!("{what}: {last}"));
            }
        }
        tokio::time::sleep(TICK * 3).await;
    }
}
