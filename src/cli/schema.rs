use super::flags::Session;
use crate::{Result, lab::Lab};

/// Print the lab file's JSON Schema, for editors
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab schema > kindlab.schema.json")]
pub struct Arguments {}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        session.print(&schemars::schema_for!(Lab), |it| format!("{:#}", it.as_value()));
        Ok(())
    }
}
