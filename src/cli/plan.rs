use super::flags::{LabFile, Output, Session};
use crate::{
    Result,
    ops::describe::describe,
    report::plan::{self, Diagram},
};

/// Print the addresses and steps, and for a lab that exists what `up` would change
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kindlab plan -f configs/bgp-bfd.yaml\n  kindlab plan --topology --output mermaid")]
pub struct Arguments {
    #[command(flatten)]
    lab: LabFile,
    /// In a diagram, draw the networks and containers instead of the steps
    #[arg(long)]
    topology: bool,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let (description, output) = (describe(&self.lab.load()?, &session.options).await?, session.output);
        let diagram = if self.topology { Diagram::of_topology } else { Diagram::of_steps };
        session.print(&description, |it| match output {
            Output::Mermaid => diagram(it).mermaid(),
            Output::Dot => diagram(it).dot(),
            _ => plan::text(it),
        });
        Ok(())
    }
}
