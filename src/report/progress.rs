//! A run as it goes: live lines on a terminal, and plain ones anywhere else.

use super::{indented, remark, summary};
use crate::steps::{Event, Report, Status, StepReport};
use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

/// How often a log without a terminal hears what is still waited for.
const REMINDER: Duration = Duration::from_secs(10);

pub struct Progress {
    bars: MultiProgress,
    running: Mutex<BTreeMap<String, ProgressBar>>,
    report: Mutex<Option<Report>>,
    quiet: bool,
}

impl Progress {
    pub fn new(quiet: bool) -> Arc<Self> {
        let bars = if quiet {
            MultiProgress::with_draw_target(indicatif::ProgressDrawTarget::hidden())
        } else {
            MultiProgress::new()
        };
        let progress = Arc::new(Self { bars, running: Mutex::default(), report: Mutex::default(), quiet });
        let weak = Arc::downgrade(&progress);
        let pause = if progress.bars.is_hidden() { REMINDER } else { Duration::from_millis(100) };
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(pause);
                let Some(progress) = weak.upgrade() else { break };
                progress.tick();
            }
        });
        progress
    }

    fn tick(&self) {
        for (name, bar) in self.running.lock().expect("never poisoned").iter().filter(|_| !self.quiet) {
            match self.bars.is_hidden() {
                true if bar.elapsed() > REMINDER / 2 => {
                    remark(format!("waiting  {name} ({}s)  {}", bar.elapsed().as_secs(), bar.message()).trim_end())
                }
                true => {}
                false => bar.tick(),
            }
        }
    }

    pub fn show(&self, event: Event) {
        let mut running = self.running.lock().expect("never poisoned");
        match event {
            Event::Started(name) => {
                let look = ProgressStyle::with_template("{spinner:.cyan}        {prefix} {wide_msg:.dim}")
                    .expect("a valid template");
                running.insert(
                    name.into(),
                    self.bars.add(ProgressBar::new_spinner().with_style(look).with_prefix(name.to_owned())),
                );
            }
            Event::Waiting(name, reason) => running
                .get(name)
                .into_iter()
                .for_each(|it| it.set_message(indented(reason.lines().next().unwrap_or_default()).trim().to_owned())),
            Event::Ended(step) => {
                running.remove(&step.name).inspect(|it| it.finish_and_clear());
                if !self.quiet {
                    self.bars.suspend(|| remark(line(step)));
                }
            }
            Event::Left(name) => running.remove(name).iter().for_each(ProgressBar::finish_and_clear),
            Event::Note(text) => {
                self.bars.suspend(|| remark(format!("{} {text}", style("note:").yellow().bold().for_stderr())))
            }
            Event::Finished(report) => *self.report.lock().expect("never poisoned") = Some(report.clone()),
        }
    }

    pub fn report(&self) -> Option<Report> {
        self.report.lock().expect("never poisoned").clone()
    }

    /// Takes the live lines away, and returns the report of the run if there was one.
    pub fn finish(&self) -> Option<Report> {
        std::mem::take(&mut *self.running.lock().expect("never poisoned"))
            .values()
            .for_each(ProgressBar::finish_and_clear);
        self.report.lock().expect("never poisoned").take()
    }
}

fn line(step: &StepReport) -> String {
    let word = match step.status {
        Status::Passed => style("ok     ").green(),
        Status::Failed => style("failed ").red(),
        Status::NotRun | Status::Cancelled => style("not run").yellow(),
    };
    let seconds = step.seconds();
    let notes =
        [summary::counts(step.changes.iter())].into_iter().chain(step.detail.clone()).filter(|it| !it.is_empty());
    let notes = notes.map(|it| if it.contains('\n') { format!("\n{}", indented(&it)) } else { indented(&it) });
    format!(
        "{}  {} ({seconds:.1}s){}",
        word.for_stderr(),
        step.name,
        style(notes.collect::<String>()).dim().for_stderr()
    )
}
