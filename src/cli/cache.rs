use super::flags::Session;
use crate::{Result, ops::cache, report};

/// See and clear the downloads that kindlab keeps
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab cache prune")]
pub struct Arguments {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the downloads, and what uses each
    List,
    /// Remove what no lab and no snapshot uses
    Prune,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        match self.verb {
            Verb::List => {
                let row = |it: &cache::Entry| {
                    [
                        it.sha256[..12].into(),
                        indicatif::HumanBytes(it.bytes).to_string(),
                        it.used_by.join(", "),
                        it.url.clone().unwrap_or_default(),
                    ]
                };
                session.print(&cache::list()?, |all| {
                    report::titled(["SHA-256", "SIZE", "USED BY", "URL"], all.iter().map(row))
                });
            }
            Verb::Prune => {
                let removed = cache::prune(&session.options).await?;
                session.print(&removed, |all| all.iter().map(|it| format!("removed  {it}\n")).collect());
            }
        }
        Ok(())
    }
}
