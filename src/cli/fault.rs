use super::flags::{Session, Which};
use crate::{Error, Result, lab::fault::FORMS, ops, report};

/// Break a link, a node or a router, or heal it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kindlab fault cut leaf1 spine1\n  kindlab fault loss 10% worker\n  kindlab fault partition worker,worker2 tor\n  kindlab fault heal"
)]
pub struct Arguments {
    #[arg(required = true, value_name = "FAULT", help = FORMS)]
    words: Vec<String>,
    #[command(flatten)]
    lab: Which,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let fault = self.words.join(" ").parse().map_err(Error::input)?;
        let faults = ops::fault::inject(&self.lab.recorded()?, &fault).await?;
        session
            .print(&faults, |it| if it.is_empty() { "No fault is in force.".into() } else { report::view::faults(it) });
        Ok(())
    }
}
