use super::{Cli, flags::Session};
use crate::{Result, error::Context};

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab man ~/.local/share/man/man1")]
pub struct Arguments {
    /// Where to
    directory: std::path::PathBuf,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        std::fs::create_dir_all(&self.directory)
            .and_then(|()| clap_mangen::generate_to(<Cli as clap::CommandFactory>::command(), &self.directory))
            .with_context(|| format!("cannot write into `{}`", self.directory.display()))?;
        session.print(&serde_json::json!({"directory": self.directory}), |_| String::new());
        Ok(())
    }
}
