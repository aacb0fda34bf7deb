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

pub fn status(report: &Report) -> String {
    let gates = report.steps.iter().map(|it| {
        let (word, seen) = match (it.status, &it.error) {
            (Status::Passed, _) => ("holds", it.detail.clone()),
            (_, Some(error)) => ("fails", Some(error.to_string())),
            _ => ("not judged", it.detail.clone()),
        };
        [it.name.clone(), word.into(), seen.unwrap_or_default()]
    });
    let sessions =
        report.routers.iter().flat_map(|(router, state)| state.sessions.iter().map(move |it| (router, it))).map(
            |(router, (address, it))| {
                let detection = it.bfd_detection_ms.map_or("-".into(), |it| format!("{it}ms"));
                [
                    router.clone(),
                    it.peer.clone(),
                    address.to_string(),
                    it.bgp.clone(),
                    format!("{}s", it.hold_time_ms / 1000),
                    it.bfd.clone().unwrap_or("-".into()),
                    detection,
                ]
            },
        );
    let routes = report.routers.iter().flat_map(|(router, state)| {
        state.routes.iter().map(move |(prefix, hops)| [router.clone(), prefix.to_string(), hops.iter().join(", ")])
    });
    let tables = [
        titled(["GATE", "STATE", "SEEN"], gates),
        titled(["ROUTER", "PEER", "ADDRESS", "BGP", "HOLD", "BFD", "DETECTION"], sessions),
        titled(["ROUTER", "ROUTE", "NEXT HOPS"], routes),
    ];
    tables.iter().filter(|it| !it.is_empty()).join("\n")
}
