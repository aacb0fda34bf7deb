use super::flags::{LabFile, Session, Timeout};
use crate::{Result, ops};

/// Record the digest of every image, manifest and chart beside the lab file, for `up` to insist on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab lock -f lab.yaml")]
pub struct Arguments {
    #[command(flatten)]
    lab: LabFile,
    #[command(flatten)]
    timeout: Timeout,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        self.timeout.set(session);
        let (input, overrides) = self.lab.read()?;
        let (path, lock) = ops::fetch::lock(input, overrides, &session.options).await?;
        session.print(&lock, |it| {
            format!("{} has {} images and {} downloads.", path.display(), it.images.len(), it.downloads.len())
        });
        Ok(())
    }
}
