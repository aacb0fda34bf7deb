use super::{
    flags::Session,
    launch::{Launch, lasting_bundle},
};
use crate::{Error, Result, TemporaryLab, error::Context};
use std::ffi::OsString;

/// Make a lab under a unique name, run a command, remove the lab, and exit with the command's code
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab run -f lab.yaml --junit lab.xml -- make e2e")]
pub struct Arguments {
    #[command(flatten)]
    launch: Launch,
    /// It gets KUBECONFIG, and the lab's name in KINDLAB_LAB
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let program = self.command[0].display();
        which::which(&self.command[0]).map_err(|_| Error::input(format!("there is no program `{program}`")))?;
        let (input, overrides) = self.launch.read(session)?;
        let lab = TemporaryLab::new(input, overrides, &session.options)?;
        self.launch.conclude(&lab, lab.bring_up().await, &lasting_bundle(&lab), session).await?;
        session.take_report();
        let mut command = tokio::process::Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("KUBECONFIG", lab.kubeconfig_variable()?)
            .env("KINDLAB_LAB", &**lab.name());
        let status = command.kill_on_drop(true).status().await.with_context(|| format!("cannot run `{program}`"))?;
        let code = status.code();
        #[cfg(unix)]
        let code = code.or(std::os::unix::process::ExitStatusExt::signal(&status).map(|it| 128 + it));
        session.exit_code = code.and_then(|it| it.try_into().ok()).unwrap_or(1);
        Ok(())
    }
}
