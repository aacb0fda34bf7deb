//! What `up` and `run` share: their flags, their reports, and what follows a failure.

use super::flags::{LabFile, Session, Timeout};
use crate::{Error, Input, Lab, Overrides, Report, Result, home, ops, report::documents};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

#[derive(clap::Args)]
pub struct Launch {
    #[command(flatten)]
    lab: LabFile,
    #[command(flatten)]
    timeout: Timeout,
    /// Use no network, only what `kindlab fetch` has brought
    #[arg(long)]
    offline: bool,
    /// Write one HTML page with the timeline, the gates and the topology
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write the steps and gates as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write each cluster's kubeconfig into this directory, with the address that pods and other clusters use
    #[arg(long, value_name = "DIRECTORY")]
    kubeconfig_dir: Option<PathBuf>,
}

impl Launch {
    pub fn read(&self, session: &mut Session) -> Result<(Input, Overrides)> {
        self.timeout.set(session);
        self.lab.read().map(|(input, overrides)| (input, Overrides { offline: self.offline, ..overrides }))
    }

    /// Writes the files that were asked for, and after a failed step the logs into `bundle`.
    pub async fn conclude(
        &self,
        lab: &Lab,
        result: Result<Report>,
        bundle: &Path,
        session: &Session,
    ) -> Result<Report> {
        let error = match result {
            Ok(report) => {
                if let Some(directory) = &self.kubeconfig_dir {
                    lab.write_kubeconfigs(directory).await?;
                }
                return self.write(lab, &report).await.map(|()| report);
            }
            Err(error) => error,
        };
        let ran = session.report();
        let written = self.write(lab, &ran.clone().unwrap_or_else(|| Report::of_refusal(lab.name(), &error))).await;
        let error = written.err().iter().map(Error::to_string).fold(error, Error::detail);
        let logs = tokio::time::timeout(Duration::from_secs(20), ops::logs::logs(lab.name(), bundle));
        Err(match ran.is_some() && logs.await.is_ok_and(|it| it.is_ok()) {
            true => error.hint(format!("its logs are in {}", bundle.display())),
            false => error,
        })
    }

    async fn write(&self, lab: &Lab, report: &Report) -> Result<()> {
        if let Some(path) = &self.report {
            home::publish(path, documents::html(report, &ops::describe::outline(lab).await?))?;
        }
        self.junit.iter().try_for_each(|path| home::publish(path, documents::junit(report)))
    }
}

/// For a lab that is about to be removed, since the bundle must outlive it.
pub fn lasting_bundle(lab: &Lab) -> PathBuf {
    format!("kindlab-logs-{}", lab.name()).into()
}
