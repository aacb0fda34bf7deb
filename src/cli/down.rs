use super::flags::{Named, Session};
use crate::{Result, ops, report::summary};

/// Remove a lab, and nothing else
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kindlab down edge\n  kindlab down -f configs/bgp-bfd.yaml")]
pub struct Arguments {
    #[command(flatten)]
    lab: Named,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let name = self.lab.exact_name()?;
        let removed = ops::down(&name, &session.options).await?;
        session.print(&removed, |it| {
            if it.is_empty() { format!("There is no lab `{name}`.") } else { summary::changes(it) }
        });
        Ok(())
    }
}
