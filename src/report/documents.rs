//! A run as an HTML page, and as JUnit XML.

use super::printable;
use crate::{
    error::Error,
    ops::describe::Description,
    steps::{Report, Status, StepReport},
    templates::{self, Axis},
};
use itertools::Itertools;
use serde_json::{Value, json};

fn failure(error: &Error) -> Value {
    json!({"message": printable(&error.to_string()), "evidence": printable(&error.details().iter().chain(error.hints()).join("\n"))})
}

fn step(it: &StepReport) -> Value {
    json!({
        "name": it.name, "status": it.status, "gate": it.gate, "seconds": format!("{:.3}", it.seconds()),
        "detail": printable(it.detail.as_deref().unwrap_or_default()), "error": it.error.as_ref().map(failure),
    })
}

/// The run itself is the last case, since it can fail without any step failing.
pub fn junit(report: &Report) -> String {
    let count = |all: &[Status]| report.steps.iter().filter(|it| all.contains(&it.status)).count();
    let values = json!({
        "lab": report.lab, "seconds": format!("{:.3}", report.seconds), "error": report.error.as_ref().map(failure),
        "failures": count(&[Status::Failed]) + usize::from(!report.ok), "skipped": count(&[Status::NotRun, Status::Cancelled]),
        "steps": report.steps.iter().map(step).collect_vec(),
    });
    templates::render("junit.xml", &values)
}

pub fn html(report: &Report, plan: &Description) -> String {
    let axis = Axis::to(report.seconds);
    let bar = |it: &StepReport| {
        let (left, mut row) = (axis.percent(it.start.unwrap_or(0.0)), step(it));
        let place = json!({"left": left, "width": axis.percent(it.seconds()), "critical": report.critical_path.contains(&it.name)});
        json_patch::merge(&mut row, &place);
        row
    };
    let by_start =
        report.steps.iter().sorted_by(|a, b| a.start.unwrap_or(f64::MAX).total_cmp(&b.start.unwrap_or(f64::MAX)));
    let networks = plan.networks.iter().map(|network| {
        let ends = plan.containers.iter().enumerate().filter_map(|(column, it)| {
            Some(json!({"column": column, "address": it.addresses.iter().find(|it| it.0 == network.name)?.1}))
        });
        json!({"name": network.name, "subnet": network.subnets[0], "ends": ends.collect_vec()})
    });
    let containers = plan.containers.iter().map(|it| {
        let lowest = plan.networks.iter().rposition(|network| it.addresses.iter().any(|it| it.0 == network.name));
        json!({"name": it.name.strip_prefix(&format!("{}-", plan.lab)).unwrap_or(&it.name), "role": it.role, "lowest": lowest})
    });
    let values = json!({
        "lab": report.lab, "seconds": format!("{:.1}", report.seconds), "error": report.error.as_ref().map(failure),
        "ticks": axis.ticks(), "steps": by_start.map(bar).collect_vec(),
        "networks": networks.collect_vec(), "containers": containers.collect_vec(), "sessions": plan.sessions,
        "failovers": report.steps.iter().flat_map(|it| &it.failover).map(|it| it.svg()).collect_vec(),
    });
    templates::render("report.html", &values)
}
