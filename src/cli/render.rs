use super::flags::{LabFile, Session};
use crate::{Name, Result, json::Json, ops::render, yaml};

/// Print the objects as they would be applied, without the values of Secrets
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kindlab render -f configs/bgp-bfd.yaml\n  kindlab render --kubeadm=kind-control-plane"
)]
pub struct Arguments {
    #[command(flatten)]
    lab: LabFile,
    /// Only this cluster's objects
    #[arg(long)]
    cluster: Option<Name>,
    /// Print kubeadm's documents instead, for every node or for one
    #[arg(long, value_name = "NODE", conflicts_with_all = ["cluster", "frr"])]
    kubeadm: Option<Option<Name>>,
    /// Print FRR's configuration instead, for every router or for one
    #[arg(long, value_name = "ROUTER", conflicts_with = "cluster")]
    frr: Option<Option<Name>>,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let lab = self.lab.load()?;
        match (self.kubeadm, self.frr) {
            (Some(node), _) => session.print(&render::kubeadm(&lab, node.as_ref())?, |it| yaml::to_stream(it)),
            (_, Some(router)) => session
                .print(&render::frr(&lab, router.as_ref())?, |all| all.iter().map(|it| it["config"].text()).collect()),
            _ => session.print(&render::objects(&lab, self.cluster.as_ref()).await?, |it| yaml::to_stream(it)),
        }
        Ok(())
    }
}
