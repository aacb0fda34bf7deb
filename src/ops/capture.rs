//! `capture`: a link's packets as pcap, from a tcpdump that joins the member's network namespace.

use super::Lab;
use crate::{
    engine::Spec,
    error::{Context, Error, Result, quoted},
    faults::tc,
    image::Image,
    lab::fault::Link,
    process::last_lines,
    steps::{Options, pull},
};
use bollard::container::LogOutput;
use futures::TryStreamExt;
use serde_json::json;
use tokio::io::{AsyncWrite, AsyncWriteExt};

pub struct Capture {
    pub link: Link,
    pub image: Image,
    pub count: Option<u32>,
    /// A pcap filter.
    pub filter: Option<String>,
}

/// Ends after `count` packets, or when the reader has gone.
pub async fn capture(lab: &Lab, request: &Capture, mut sink: impl AsyncWrite + Unpin, options: &Options) -> Result<()> {
    let (engine, plan) = lab.running().await?;
    let (member, interfaces) = plan.interfaces(&request.link)?;
    let [interface] = interfaces[..] else {
        let error = Error::input(format!("`{}` has {} such links", member.name, interfaces.len()));
        return Err(error.hint(format!("name a network too: {}", quoted(&member.networks))));
    };
    super::watched("pull tcpdump", options, async |vigil| {
        pull::ensure(&engine, &request.image, &Default::default(), vigil).await
    })
    .await?;
    // The container ends with its standard input, and so with kindlab, however that ends.
    let script = format!(
        "exec 3<&0; {{ read -u 3 || :; kill $$; }} >/dev/null 2>&1 &\n{}\nexec tcpdump --immediate-mode -Z root -i $device -U -w - {} -- \"$0\"",
        tc::find_device(interface),
        request.count.map_or(String::new(), |it| format!("-c {it}")),
    );
    let name = format!("{}_capture{}", member.container, hex::encode(rand::random::<[u8; 3]>()));
    let mut spec = Spec::new(lab.name(), &name, &request.image);
    let settings = json!({
        "Entrypoint": ["bash", "-ec", script, request.filter.as_deref().unwrap_or_default()],
        "Hostname": null, "Tty": false, "OpenStdin": true, "StdinOnce": true,
        "HostConfig": {"AutoRemove": true, "RestartPolicy": null, "CapAdd": ["NET_RAW"], "LogConfig": {"Type": "none"}},
    });
    json_patch::merge(&mut spec.body, &settings);
    spec.networks = vec![(format!("container:{}", member.container), Vec::new())];
    engine.create(&spec).await?;
    let copy = async {
        let (mut attached, mut remarks) = (engine.start_attached(&name).await?, String::new());
        while let Some(chunk) = attached.output.try_next().await.context("the capture broke off")? {
            match chunk {
                LogOutput::StdErr { message } => {
                    let was_listening = remarks.contains("listening on");
                    remarks += &String::from_utf8_lossy(&message);
                    if !was_listening && remarks.contains("listening on") {
                        options.note(&format!("capturing at {interface} in `{}`", member.name));
                    }
                }
                other => match sink.write_all(&other.into_bytes()).await.and(sink.flush().await) {
                    Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => return Ok(()),
                    written => written.context("cannot write the capture")?,
                },
            }
        }
        match request.count.is_some() && remarks.contains("captured") && !remarks.contains("pcap_loop") {
            true => Ok(()),
            false => Err(Error::failed("tcpdump ended").detail(last_lines(&remarks, 5))),
        }
    };
    let copied = copy.await;
    engine.remove(&name).await.and(copied)
}
