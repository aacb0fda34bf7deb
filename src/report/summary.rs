//! What is printed when a command ends.

use super::{table, titled};
use crate::{
    cluster::apply::{Action, Change},
    steps::{Report, Status},
};
use itertools::Itertools;

fn word(action: Action) -> &'static str {
    ["created", "changed", "removed", "kept"][action as usize]
}

/// Like `3 created, 1 changed`.
pub fn counts<'a>(changes: impl Iterator<Item = &'a Change>) -> String {
    changes
        .map(|it| it.action)
        .sorted()
        .dedup_with_count()
        .map(|(count, action)| format!("{count} {}", word(action)))
        .join(", ")
}

pub fn changes(changes: &[Change]) -> String {
    table(changes.iter().map(|it| [word(it.action).into(), it.object.clone()]))
}

fn not_run(report: &Report) -> String {
    match report.steps.iter().filter(|it| it.status == Status::NotRun).count() {
        0 => String::new(),
        1 => "; 1 gate was not run".into(),
        count => format!("; {count} gates were not run"),
    }
}

pub fn ready(report: &Report) -> String {
    let changed = Some(counts(report.changes())).filter(|it| !it.is_empty()).unwrap_or("nothing changed".into());
    let usage = table(report.usage.iter().map(|(what, how)| [format!("  {what}"), how.clone()]));
    format!("Lab `{}` is ready in {:.1}s ({changed}{}).\n\n{usage}", report.lab, report.seconds, not_run(report))
}

pub fn rehearsed(report: &Report) -> String {
    format!(
        "Lab `{}` was rehearsed in {:.1}s: an API server accepted {} objects{}.",
        report.lab,
        report.seconds,
        report.changes().count(),
        not_run(report)
    )
}

pub fn gates(report: &Report) -> String {
    let gates = report.steps.iter().map(|it| {
        let (word, seen) = match (it.status, &it.error) {
            (Status::Passed, _) => ("holds", it.detail.clone()),
            (_, Some(error)) => ("fails", Some(error.to_string())),
            _ => ("not judged", it.detail.clone()),
        };
        [it.name.clone(), word.into(), seen.unwrap_or_default()]
    });
    titled(["GATE", "STATE", "SEEN"], gates)
}
