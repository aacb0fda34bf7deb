use super::flags::{Named, Session};
use crate::{
    Lab, Result,
    ops::forward::{Forwarding, forward},
};

/// Publish LoadBalancer Services on loopback ports, and follow them until interrupted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab forward edge")]
pub struct Arguments {
    #[command(flatten)]
    lab: Named,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let line = |it: &Forwarding| {
            let remote = it.remote.map_or("gone".into(), |it| it.to_string());
            format!("{} -> {remote}  {}/{}", it.local, it.cluster, it.service)
        };
        forward(&Lab::recorded(&self.lab.name()?)?, &session.options, |it| session.stream(it, line)).await
    }
}
