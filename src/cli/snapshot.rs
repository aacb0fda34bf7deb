use super::flags::{Session, Timeout, Which};
use crate::{
    Name, Result,
    ops::{self, snapshot},
    report::{self, summary},
};

/// Save and restore whole labs
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kindlab snapshot save clean --name edge\n  kindlab snapshot restore clean")]
pub struct Arguments {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Copy a lab's containers and volumes, all frozen at one moment
    Save {
        /// The snapshot's name
        snapshot: Name,
        #[command(flatten)]
        lab: Which,
    },
    /// Replace the lab with a snapshot of it, and wait for its gates
    Restore {
        /// The snapshot's name
        snapshot: Name,
        #[command(flatten)]
        timeout: Timeout,
    },
    /// List the snapshots
    List,
    /// Remove a snapshot
    Rm {
        /// The snapshot's name
        snapshot: Name,
    },
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        match self.verb {
            Verb::Save { snapshot, lab } => {
                let saved = snapshot::save(&lab.recorded()?, &snapshot, &session.options).await?;
                session.print(&saved, |it| format!("Lab `{}` is saved as `{}`.", it.lab, it.name));
            }
            Verb::Restore { snapshot, timeout } => {
                timeout.set(session);
                let report = ops::restore(&snapshot, &session.options).await?;
                session.print(&report, summary::ready);
            }
            Verb::List => {
                let row = |it: &snapshot::Snapshot| [it.name.to_string(), it.lab.to_string(), it.created.clone()];
                session.print(&snapshot::list()?, |all| {
                    report::titled(["SNAPSHOT", "LAB", "CREATED"], all.iter().map(row))
                });
            }
            Verb::Rm { snapshot } => {
                let removed = snapshot::remove(&snapshot, &session.options).await?;
                session.print(&removed, |_| format!("Snapshot `{snapshot}` is removed."));
            }
        }
        Ok(())
    }
}
