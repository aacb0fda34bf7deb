use super::flags::Session;
use crate::{Result, ops, report};

/// List the labs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab list")]
pub struct Arguments {}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let row = |it: &ops::Summary| {
            let state = match it.running {
                _ if it.containers == 0 => "no containers",
                0 => "stopped",
                running if running == it.containers => "running",
                _ => "partly running",
            };
            [it.name.clone(), state.into(), it.clusters.join(","), it.nodes.to_string(), it.routers.to_string()]
        };
        session.print(&ops::list().await?, |all| {
            report::titled(["LAB", "STATE", "CLUSTERS", "NODES", "ROUTERS"], all.iter().map(row))
        });
        Ok(())
    }
}
