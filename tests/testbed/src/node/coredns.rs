//! The real CoreDNS, kept to its pod's addresses.

use super::{TICK, api::name, pod::Pod, process};
use crate::text;
use anyhow::{Context, Result};
use serde_json::json;
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub async fn run(pod: &Pod) -> Result<i32> {
    let config = pod.read("configmap", "coredns").await?;
    let zones = text(&config["data"]["Corefile"])
        .lines()
        .find_map(|line| line.trim().strip_prefix("kubernetes "))
        .context("no kubernetes plugin")?;
    let base = format!("/run/{}", name(&pod.object));
    let kubeconfig = json!({
        "clusters": [{"name": "it", "cluster": {"server": pod.node.api.config.cluster_url.to_string(), "certificate-authority": "/etc/kubernetes/pki/ca.crt"}}],
        "users": [{"name": "it", "user": {"token": pod.token().await}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    });
    std::fs::write(format!("{base}.kubeconfig"), kubeconfig.to_string())?;
    let mut listeners = Vec::new();
    for address in &pod.addresses {
        listeners.push(SocketAddr::new(address.parse()?, 8181));
    }
    // A block per address, since `health` and `ready` take one each. Nothing is forwarded: there is no route out.
    let block = |ready: &SocketAddr| {
        let health = SocketAddr::new(ready.ip(), 8080);
        format!(
            ".:53 {{\nbind {}\nerrors\nhealth {health}\nready {ready}\nkubernetes {zones}\nkubeconfig {base}.kubeconfig it\n}}\n}}\n",
            ready.ip()
        )
    };
    std::fs::write(format!("{base}.conf"), listeners.iter().map(block).collect::<String>())?;
    let mut child = process::spawn(&["coredns", "-conf", &format!("{base}.conf")], pod.log_path())?;
    while child.try_wait()?.is_none() {
        if is_ready(listeners[0]).await.unwrap_or(false) {
            pod.ready().await;
            break;
        }
        tokio::time::sleep(TICK).await;
    }
    Ok(child.wait().await?.code().unwrap_or(137))
}

async fn is_ready(address: SocketAddr) -> Result<bool> {
    let (mut socket, mut answer) = (tokio::net::TcpStream::connect(address).await?, String::new());
    socket.write_all(b"GET /ready HTTP/1.0\r\n\r\n").await?;
    socket.read_to_string(&mut answer).await?;
    Ok(answer.contains(" 200 "))
}
