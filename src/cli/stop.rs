use super::flags::{Named, Session};
use crate::{Result, ops};

/// Stop a lab's containers, keeping its data
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab stop edge")]
pub struct Arguments {
    #[command(flatten)]
    lab: Named,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let name = self.lab.name()?;
        let stopped = ops::stop(&name, &session.options).await?;
        session.print(&stopped, |_| format!("Lab `{name}` is stopped."));
        Ok(())
    }
}
