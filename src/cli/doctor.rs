use super::flags::{LabFile, Session};
use crate::{Result, ops::doctor::doctor};

/// Check whether this machine can run a lab, and say how to fix what is wrong
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab doctor -f configs/bgp-bfd.yaml")]
pub struct Arguments {
    #[command(flatten)]
    lab: LabFile,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let checks = doctor(&self.lab.load()?, &session.options).await;
        session.print(&checks, |all| {
            all.iter().map(|it| format!("{}  {it}\n", if it.ok { "ok  " } else { "FAIL" })).collect()
        });
        session.exit_code = checks.iter().any(|it| !it.ok).into();
        Ok(())
    }
}
