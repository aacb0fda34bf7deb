use super::flags::Session;
use crate::{Result, error::Context, store::Store};
use clap_complete::{CompletionCandidate, env::Shells};

/// Set by the script, when it asks kindlab for completions.
pub const VARIABLE: &str = "KINDLAB_COMPLETE";

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(kindlab completions bash)")]
pub struct Arguments {
    #[arg(value_parser = ["bash", "elvish", "fish", "powershell", "zsh"])]
    shell: String,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let (shells, mut script) = (Shells::builtins(), Vec::new());
        let shell = shells.completer(&self.shell).context("the shell is unknown")?;
        shell
            .write_registration(VARIABLE, "kindlab", "kindlab", "kindlab", &mut script)
            .context("cannot write the script")?;
        session.print(&String::from_utf8_lossy(&script), ToString::to_string);
        Ok(())
    }
}

pub fn labs() -> Vec<CompletionCandidate> {
    Store::names().unwrap_or_default().iter().map(|it| CompletionCandidate::new(&**it)).collect()
}
