use super::flags::{LabFile, Session, Timeout};
use crate::{ErrorKind, Result, ops, report::summary, store::Store};

/// Make the lab, or bring it in line with its file, and wait until packets flow
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kindlab up -f configs/bgp-bfd.yaml\n  kindlab up --workers 2 --calico --metallb")]
pub struct Arguments {
    #[command(flatten)]
    lab: LabFile,
    #[command(flatten)]
    timeout: Timeout,
    /// Make the lab anew, losing its data, if it cannot be changed in place
    #[arg(long)]
    recreate: bool,
    /// Also remove the namespaces, CRDs, volume claims and workers with volumes that the file no longer has
    #[arg(long)]
    prune_all: bool,
    /// Remove the lab if this run made it and it fails
    #[arg(long)]
    rm: bool,
    /// Also write each cluster's kubeconfig into this directory, with the address that pods and other clusters use
    #[arg(long, value_name = "DIRECTORY")]
    kubeconfig_dir: Option<std::path::PathBuf>,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        self.timeout.set(session);
        (session.options.recreate, session.options.prune_all) = (self.recreate, self.prune_all);
        let lab = self.lab.load()?;
        let store = Store::of(lab.name())?;
        let is_new = !store.directory.exists();
        let mut error = match lab.up(&session.options).await {
            Ok(report) => {
                if let Some(directory) = &self.kubeconfig_dir {
                    lab.write_kubeconfigs(directory).await?;
                }
                session.print(&report, summary::ready);
                return Ok(());
            }
            Err(error) if error.kind() == ErrorKind::Input || !session.has_run() => return Err(error),
            Err(error) => error,
        };
        // The bundle must outlive a lab that is removed.
        let bundle = if self.rm && is_new {
            format!("kindlab-logs-{}", lab.name()).into()
        } else {
            store.directory.join("logs")
        };
        if tokio::time::timeout(std::time::Duration::from_secs(20), ops::logs::logs(lab.name(), &bundle))
            .await
            .is_ok_and(|it| it.is_ok())
        {
            error = error.hint(format!("its logs are in {}", bundle.display()));
        }
        match self.rm && is_new {
            true => Err(ops::down(lab.name(), &session.options)
                .await
                .err()
                .into_iter()
                .fold(error, |error, it| error.detail(it.to_string()))),
            false => Err(error.hint(format!(
                "the lab stays as it is: `up` goes on from here, and `kindlab down {}` removes it",
                lab.name()
            ))),
        }
    }
}
