use super::flags::{LabFile, Session, Timeout};
use crate::{Result, report::summary};

/// Apply the lab to a throwaway API server, with no engine and no registry
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab rehearse -f configs/bgp-bfd.yaml")]
pub struct Arguments {
    #[command(flatten)]
    lab: LabFile,
    #[command(flatten)]
    timeout: Timeout,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        self.timeout.set(session);
        let report = self.lab.load()?.rehearse(&session.options).await?;
        session.print(&report, summary::rehearsed);
        Ok(())
    }
}
