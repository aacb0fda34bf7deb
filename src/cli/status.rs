use super::flags::{Named, Session};
use crate::{
    Input, Lab, Result,
    error::Context,
    ops::view::{View, Viewer},
    report::{self, summary},
    store::Store,
};
use serde_json::json;
use std::time::Duration;

/// Judge every gate now, show sessions, routes, Services and faults, and exit with 1 if a gate does not hold
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kindlab status edge\n  kindlab status --watch")]
pub struct Arguments {
    #[command(flatten)]
    lab: Named,
    /// Judge nothing, and show the rest whenever it changes
    #[arg(short, long)]
    watch: bool,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        session.hide_progress();
        session.options.timeout = Duration::from_secs(60);
        let name = self.lab.name()?;
        let lab = match &self.lab.which.file {
            // Someone else may have made the lab.
            Some(file) if Store::of(&name)?.record()?.is_none() => {
                Lab::load(Input::file(file)?, crate::Overrides { name: Some(name), ..Default::default() })?
            }
            _ => Lab::recorded(&name)?,
        };
        if self.watch {
            return watch(&Viewer::of(&lab).await?.context("the lab has no containers to watch")?, session).await;
        }
        let look = async {
            match Viewer::of(&lab).await? {
                Some(viewer) => viewer.look().await,
                None => Ok(View::default()),
            }
        };
        let (result, view) = tokio::join!(lab.status(&session.options), look);
        if let (Some(report), Ok(view)) = (session.take_report(), &view) {
            let mut both = json!(report);
            json_patch::merge(&mut both, &json!(view));
            session.print(&both, |_| report::sections([summary::gates(&report), report::view::all(view)]));
        }
        result.and(view).map(drop)
    }
}

/// FRR has no events to wait on.
async fn watch(viewer: &Viewer, session: &Session) -> Result<()> {
    let (mut shown, mut ticks) = (None, tokio::time::interval(Duration::from_millis(500)));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let view = crate::retry::briefly(|| viewer.look()).await?;
        let text = report::view::all(&view);
        if shown.replace(text.clone()).as_ref() != Some(&text) {
            session.stream(&view, |_| format!("--- {:.1}\n{text}", jiff::Timestamp::now()));
        }
    }
}
