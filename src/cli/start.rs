use super::flags::{Named, Session, Timeout};
use crate::{Lab, Result, report::summary};

/// Start a stopped lab, and wait for its gates
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab start edge")]
pub struct Arguments {
    #[command(flatten)]
    lab: Named,
    #[command(flatten)]
    timeout: Timeout,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        self.timeout.set(session);
        let report = Lab::recorded(&self.lab.name()?)?.start(&session.options).await?;
        session.print(&report, summary::ready);
        Ok(())
    }
}
