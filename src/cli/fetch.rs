use super::flags::{LabFile, Session, Timeout};
use crate::{Result, ops};

/// Pull a lab's images and download its manifests and charts, for `up --offline`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab fetch -f lab.yaml")]
pub struct Arguments {
    #[command(flatten)]
    lab: LabFile,
    #[command(flatten)]
    timeout: Timeout,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        self.timeout.set(session);
        let all = ops::fetch::fetch(&self.lab.load()?, &session.options).await?;
        session.print(&all, |it| format!("{} images and {} downloads are here.", it.images.len(), it.downloads.len()));
        Ok(())
    }
}
