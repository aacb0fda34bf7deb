//! Faults to inject, given as JSON in `TESTBED_FAULTS`.

use serde::Deserialize;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// Answer with this status instead of forwarding.
    Status(u16),
    /// Forward the call, then drop the connection before its answer.
    Reset,
    /// Forward the call, and break off in the middle of its answer.
    Cut,
    /// Never answer.
    Stall,
    /// Send SIGKILL to the command while the call goes on.
    Kill,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    /// Text that `METHOD path body` must contain.
    on: String,
    action: Action,
    /// Matching calls to let through first.
    #[serde(default)]
    after: usize,
    times: Option<usize>,
    #[serde(skip)]
    seen: AtomicUsize,
}

pub fn due(faults: &[Fault], call: &str) -> Option<Action> {
    let matching = faults.iter().filter(|fault| call.contains(&fault.on));
    let due = matching.filter(|fault| {
        let nth = fault.seen.fetch_add(1, Ordering::Relaxed).checked_sub(fault.after);
        nth.is_some_and(|nth| fault.times.is_none_or(|times| nth < times))
    });
    due.fold(None, |first, fault| first.or(Some(fault.action)))
}

#[test]
fn a_fault_strikes_only_in_its_window() {
    let faults: Vec<Fault> =
        serde_json::from_str(r#"[{"on": "start", "action": {"status": 500}, "after": 1, "times": 1}]"#).unwrap();
    let got = ["start", "other", "start", "start"].map(|call| due(&faults, call));
    assert_eq!(got, [None, None, Some(Action::Status(500)), None]);
}
