//! A plan as tables, or as a diagram.

use super::{summary, titled};
use crate::ops::describe::Description;
use itertools::Itertools;
use std::collections::HashMap;

pub fn text(plan: &Description) -> String {
    let numbers: HashMap<_, _> = plan.steps.iter().zip(1..).map(|(it, number)| (&it.name, number)).collect();
    let steps = plan.steps.iter().map(|it| {
        [numbers[&it.name].to_string(), it.name.clone(), it.needs.iter().map(|it| numbers[it]).sorted().join(" ")]
    });
    let sessions = plan.sessions.iter().map(|it| {
        [
            it.router.to_string(),
            it.peer.to_string(),
            it.address.to_string(),
            it.asn.to_string(),
            if it.bfd { "yes" } else { "no" }.into(),
        ]
    });
    let difference = match (plan.recreate.as_slice(), plan.changes.as_deref()) {
        (_, None) => String::new(),
        ([], Some([])) => "The lab exists, and `up` would change nothing.\n".into(),
        ([], Some(changes)) => format!("The lab exists. After `up`, these would be:\n{}", summary::changes(changes)),
        (reasons, _) => format!("The lab exists, and `up` needs `--recreate`:\n  {}\n", reasons.join("\n  ")),
    };
    let parts = [
        titled(
            ["NETWORK", "SUBNETS"],
            plan.networks.iter().map(|it| [it.name.to_string(), it.subnets.iter().join(", ")]),
        ),
        titled(
            ["CONTAINER", "ROLE", "ADDRESSES"],
            plan.containers
                .iter()
                .map(|it| [it.name.to_string(), it.role.into(), it.addresses.iter().map(|it| it.1).join(", ")]),
        ),
        titled(
            ["CLUSTER", "POOL", "ADDRESSES"],
            plan.pools.iter().map(|it| [it.cluster.to_string(), it.name.to_string(), it.addresses.iter().join(", ")]),
        ),
        titled(["ROUTER", "PEER", "ADDRESS", "AS", "BFD"], sessions),
        titled(["", "STEP", "NEEDS"], steps),
        difference,
    ];
    super::sections(parts)
}

/// Labelled boxes, and labelled arrows between them by index.
pub struct Diagram {
    boxes: Vec<String>,
    arrows: Vec<(usize, usize, String)>,
}

impl Diagram {
    pub fn of_steps(plan: &Description) -> Self {
        let indices: HashMap<_, _> = plan.steps.iter().enumerate().map(|(index, it)| (&it.name, index)).collect();
        let arrows =
            plan.steps.iter().enumerate().flat_map(|(index, it)| {
                it.needs.iter().map(|need| (indices[need], index, String::new())).collect_vec()
            });
        Self { boxes: plan.steps.iter().map(|it| it.name.clone()).collect(), arrows: arrows.collect() }
    }

    pub fn of_topology(plan: &Description) -> Self {
        let networks = plan.networks.iter().map(|it| format!("network {} {}", it.name, it.subnets.iter().join(" ")));
        let indices: HashMap<_, _> = plan.networks.iter().enumerate().map(|(index, it)| (&it.name, index)).collect();
        let containers = plan.containers.iter().zip(plan.networks.len()..);
        let arrows = containers.flat_map(|(it, index)| {
            it.addresses.iter().map(|(network, address)| (indices[network], index, address.to_string())).collect_vec()
        });
        Self {
            boxes: networks.chain(plan.containers.iter().map(|it| format!("{} {}", it.role, it.name))).collect(),
            arrows: arrows.collect(),
        }
    }

    /// Labels are made of names, images and addresses, none of which can hold a quote or a backslash.
    pub fn mermaid(&self) -> String {
        let boxes = self.boxes.iter().enumerate().map(|(index, label)| format!("  n{index}[\"{label}\"]\n"));
        let arrows = self.arrows.iter().map(|(from, to, label)| {
            if label.is_empty() {
                format!("  n{from} --> n{to}\n")
            } else {
                format!("  n{from} ---|\"{label}\"| n{to}\n")
            }
        });
        format!("flowchart LR\n{}", boxes.chain(arrows).join(""))
    }

    pub fn dot(&self) -> String {
        let boxes = self.boxes.iter().enumerate().map(|(index, label)| format!("  n{index} [label=\"{label}\"];\n"));
        let arrows = self.arrows.iter().map(|(from, to, label)| format!("  n{from} -> n{to} [label=\"{label}\"];\n"));
        format!("digraph {{\n  rankdir=LR;\n  node [shape=box];\n{}}}\n", boxes.chain(arrows).join(""))
    }
}
