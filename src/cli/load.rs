use super::flags::{Session, Timeout, Which};
use crate::{Name, Result, ops, report::summary};

/// Load images from the engine, or archives, into a lab's nodes
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kindlab load app:dev\n  kindlab load --name edge images.tar")]
pub struct Arguments {
    /// Images, which are pulled if the engine lacks them, or the paths of archives
    #[arg(required = true, value_name = "IMAGE|ARCHIVE")]
    sources: Vec<String>,
    #[command(flatten)]
    lab: Which,
    /// Only these nodes
    #[arg(long, value_delimiter = ',')]
    nodes: Vec<Name>,
    #[command(flatten)]
    timeout: Timeout,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        self.timeout.set(session);
        let loaded = ops::load::load(&self.lab.recorded()?, &self.sources, &self.nodes, &session.options).await?;
        session.print(
            &loaded,
            |it| if it.is_empty() { "Every node has it already.".into() } else { summary::changes(it) },
        );
        Ok(())
    }
}
