use super::flags::{DEFAULT_FILE, Session};
use crate::{
    Error, Result,
    error::Context,
    ops::init::{self, EXAMPLES},
};
use std::io::Write;

/// Write a commented kindlab.yaml, from an example or from a kind config
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kindlab init bgp-bfd\n  kindlab init --from kind.yaml")]
pub struct Arguments {
    /// The example to start from
    #[arg(default_value = EXAMPLES[0].0, value_parser = clap::builder::PossibleValuesParser::new(EXAMPLES.iter().map(|it| it.0)))]
    example: String,
    /// A kind config to start from
    #[arg(long, value_name = "FILE", conflicts_with = "example")]
    from: Option<std::path::PathBuf>,
    /// Print it instead
    #[arg(long)]
    print: bool,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let text = self.from.map_or_else(|| init::from_example(&self.example), |it| init::from_kind(&it))?;
        if self.print {
            session.print(&text, Clone::clone);
            return Ok(());
        }
        match std::fs::File::create_new(DEFAULT_FILE).and_then(|mut file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
                return Err(Error::input(format!("`{DEFAULT_FILE}` exists")).hint("move it away, or use `--print`"));
            }
            written => written.with_context(|| format!("cannot write `{DEFAULT_FILE}`"))?,
        }
        session.print(&serde_json::json!({"file": DEFAULT_FILE}), |_| {
            format!("Wrote {DEFAULT_FILE}. `kindlab up` makes the lab.")
        });
        Ok(())
    }
}
