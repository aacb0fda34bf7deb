use super::{
    flags::Session,
    launch::{Launch, lasting_bundle},
};
use crate::{Error, Lab, Result, ops, report::summary, store::Store};

/// Make the lab, or bring it in line with its file, and wait until packets flow
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kindlab up -f configs/bgp-bfd.yaml\n  kindlab up --workers 2 --calico --metallb")]
pub struct Arguments {
    #[command(flatten)]
    launch: Launch,
    /// Make the lab anew, losing its data, if it cannot be changed in place
    #[arg(long)]
    recreate: bool,
    /// Also remove the namespaces, CRDs, volume claims and workers with volumes that the file no longer has
    #[arg(long)]
    prune_all: bool,
    /// Remove the lab if this run made it and it fails
    #[arg(long)]
    rm: bool,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        (session.options.recreate, session.options.prune_all) = (self.recreate, self.prune_all);
        let (input, overrides) = self.launch.read(session)?;
        let lab = Lab::load(input, overrides)?;
        let (name, store) = (lab.name(), Store::of(lab.name())?);
        let removes = self.rm && !store.directory.exists();
        let bundle = if removes { lasting_bundle(&lab) } else { store.directory.join("logs") };
        match self.launch.conclude(&lab, lab.up(&session.options).await, &bundle, session).await {
            Ok(report) => {
                session.print(&report, summary::ready);
                Ok(())
            }
            Err(error) if session.report().is_none_or(|it| it.ok) => Err(error),
            Err(error) if removes => Err(ops::down(name, &session.options)
                .await
                .err()
                .iter()
                .map(Error::to_string)
                .fold(error, Error::detail)),
            Err(error) => Err(error
                .hint(format!("the lab stays as it is: `up` goes on from here, and `kindlab down {name}` removes it"))),
        }
    }
}
