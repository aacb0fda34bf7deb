use super::flags::{Session, Which};
use crate::{Result, ops};

/// Run a command in a node, router or host, and exit with its code
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kindlab exec tor -- vtysh -c \"show bgp summary\"\n  kindlab exec --name edge worker2"
)]
pub struct Arguments {
    #[command(flatten)]
    lab: Which,
    /// Its name, such as `tor` or `worker2`
    member: String,
    /// The command
    #[arg(trailing_var_arg = true, default_value = "bash")]
    command: Vec<String>,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        session.exit_code =
            ops::exec::exec(&self.lab.name()?, &self.member, &self.command).await?.try_into().unwrap_or(1);
        Ok(())
    }
}
