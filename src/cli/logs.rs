use super::flags::{Named, Session};
use crate::{Result, ops};

/// Write a directory with all that is needed to debug a lab, and none of its secrets
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab logs edge --to ./bundle")]
pub struct Arguments {
    #[command(flatten)]
    lab: Named,
    /// The directory [default: kindlab-logs-NAME]
    #[arg(long, value_name = "DIRECTORY")]
    to: Option<std::path::PathBuf>,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let name = self.lab.name()?;
        let directory = self.to.unwrap_or_else(|| format!("kindlab-logs-{name}").into());
        ops::logs::logs(&name, &directory).await?;
        session.print(&serde_json::json!({"directory": directory}), |_| directory.display().to_string());
        Ok(())
    }
}
