use super::flags::{Named, Session};
use crate::{Input, Lab, Result, report::summary, store::Store};

/// Judge every gate now, and exit with 1 if one does not hold
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab status edge")]
pub struct Arguments {
    #[command(flatten)]
    lab: Named,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        session.hide_progress();
        session.options.timeout = std::time::Duration::from_secs(60);
        let name = self.lab.name()?;
        let lab = match &self.lab.which.file {
            // Someone else may have made the lab.
            Some(file) if Store::of(&name)?.record()?.is_none() => {
                Lab::load(Input::file(file)?, crate::Overrides { name: Some(name), ..Default::default() })?
            }
            _ => Lab::recorded(&name)?,
        };
        let result = lab.status(&session.options).await;
        session.take_report().inspect(|report| session.print(report, summary::status));
        result.map(drop)
    }
}
