//! What one fault did, from a recording and a router's log. No I/O.

use super::recorder::{Recording, Request};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

/// A fault is timed just after it took hold, and a request may have been on its way.
const MARGIN: SignedDuration = SignedDuration::from_millis(50);

/// Times are milliseconds after the fault.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    pub bfd_down_ms: Option<i64>,
    pub bgp_down_ms: Option<i64>,
    /// When the route lost a next hop.
    pub withdrawn_ms: Option<i64>,
    /// From the first request that failed to the first after which none did.
    pub outage_ms: i64,
    pub requests: usize,
    /// When each request that failed was sent.
    pub failed_at_ms: Vec<i64>,
}

pub fn withdrawal(recording: &Recording, fault: Timestamp) -> Option<Timestamp> {
    let (_, before) = recording.routes.iter().rfind(|(at, _)| *at < fault)?;
    recording.routes.iter().find(|(at, hops)| *at >= fault && !hops.is_superset(before)).map(|it| it.0)
}

fn affected(recording: &Recording, fault: Timestamp) -> &[Request] {
    let all = recording.settled();
    &all[all.partition_point(|it| it.sent < fault - MARGIN)..]
}

/// Whether the fault has shown at all.
pub fn was_felt(recording: &Recording, fault: Timestamp) -> bool {
    withdrawal(recording, fault).is_some() || affected(recording, fault).iter().any(|it| !it.answered)
}

impl Trial {
    pub fn of(recording: &Recording, log: &str, fault: Timestamp) -> Self {
        let after = |at: Timestamp| at.duration_since(fault).as_millis() as i64;
        let logged = |signs: [&str; 2]| {
            let lines = log.lines().filter(|line| signs.iter().all(|it| line.contains(it)));
            let times =
                lines.filter_map(|it| jiff::civil::DateTime::strptime("%Y/%m/%d %H:%M:%S%.f", it.get(..23)?).ok());
            times.filter_map(|it| jiff::tz::Offset::UTC.to_timestamp(it).ok()).find(|it| *it >= fault).map(after)
        };
        let requests = affected(recording, fault);
        let failed_at_ms: Vec<_> = requests.iter().filter(|it| !it.answered).map(|it| after(it.sent)).collect();
        let recovered = requests.iter().rposition(|it| !it.answered).and_then(|last| requests.get(last + 1));
        Self {
            bfd_down_ms: logged(["state-change", "up -> down"]),
            bgp_down_ms: logged(["%ADJCHANGE", " Down "]),
            withdrawn_ms: withdrawal(recording, fault).map(after),
            outage_ms: recovered.map_or(0, |it| after(it.sent) - failed_at_ms[0]),
            requests: requests.len(),
            failed_at_ms,
        }
    }
}

#[test]
fn an_outage_runs_to_the_last_failure_and_what_came_before_the_fault_is_ignored() {
    let fault: Timestamp = "2030-01-01T00:00:10Z".parse().unwrap();
    let at = |ms: i64| fault + SignedDuration::from_millis(ms);
    let hops = |all: &[u8]| all.iter().map(|it| [10, 0, 0, *it].into()).collect();
    let recording = Recording {
        requests: (-20..100)
            .map(|it| Request { sent: at(it * 10), answered: ![-15, 1, 2, 27].contains(&it) })
            .collect(),
        routes: vec![
            (at(-900), hops(&[2, 3, 4])),
            (at(-500), hops(&[2, 3])),
            (at(5), hops(&[2, 3])),
            (at(310), hops(&[3])),
        ],
    };
    let log = "2030/01/01 00:00:01.000 BFD: state-change: [peer:10.0.0.2] up -> down\n\
               2030/01/01 00:00:10.250 BFD: state-change: [peer:10.0.0.2] up -> down";
    let trial = Trial::of(&recording, log, fault);
    assert_eq!((trial.bfd_down_ms, trial.bgp_down_ms, trial.withdrawn_ms), (Some(250), None, Some(310)));
    assert_eq!((trial.outage_ms, trial.failed_at_ms), (270, vec![10, 20, 270]));
}
