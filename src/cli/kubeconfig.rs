use super::flags::{Named, Session};
use crate::{Lab, Name, Result, yaml};

/// Print a cluster's kubeconfig
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab kubeconfig edge --internal")]
pub struct Arguments {
    #[command(flatten)]
    lab: Named,
    /// Which of the lab's clusters
    #[arg(long)]
    cluster: Option<Name>,
    /// For use from the lab's network instead of from this machine
    #[arg(long)]
    internal: bool,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let text = Lab::recorded(&self.lab.name()?)?.kubeconfig(self.cluster.as_ref(), self.internal).await?;
        session.print(&yaml::values("kubeconfig", &text)?.pop(), |_| text);
        Ok(())
    }
}
