use super::flags::{LabFile, Session};
use crate::Result;

/// Judge a file and the local files that it names, with no engine and no network
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kindlab validate -f configs/bgp-bfd.yaml")]
pub struct Arguments {
    #[command(flatten)]
    lab: LabFile,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let lab = self.lab.load()?;
        lab.unsupported().inspect(|it| session.options.note(&format!("`up` will refuse it: {it}")));
        session
            .print(&serde_json::json!({"ok": true, "lab": lab.name()}), |_| format!("Lab `{}` is valid.", lab.name()));
        Ok(())
    }
}
