//! A lab's sessions, routes, Services and faults, as tables.

use super::{sections, titled};
use crate::{lab::fault::Fault, ops::view::View};
use itertools::Itertools;

pub fn faults(faults: &[Fault]) -> String {
    titled(["FAULT IN FORCE"], faults.iter().map(|it| [it.to_string()]))
}

pub fn all(view: &View) -> String {
    let sessions = view.routers.iter().flat_map(|(router, state)| {
        state.sessions.iter().map(move |(address, it)| {
            let (hold, bfd) = (format!("{}s", it.hold_time_ms / 1000), it.bfd.clone().unwrap_or("-".into()));
            let [interval, detection] =
                [it.bfd_interval_ms, it.bfd_detection_ms].map(|it| it.map_or("-".into(), |it| format!("{it}ms")));
            [router.to_string(), it.peer.clone(), address.to_string(), it.bgp.clone(), hold, bfd, interval, detection]
        })
    });
    let routes = view.routers.iter().flat_map(|(router, state)| {
        state.routes.iter().map(move |(prefix, hops)| [router.to_string(), prefix.to_string(), hops.iter().join(", ")])
    });
    let services = view.services.iter().map(|it| {
        let nodes = if it.announced_by.is_empty() { "nobody".into() } else { it.announced_by.join(", ") };
        [it.cluster.to_string(), it.name.clone(), it.address.to_string(), nodes]
    });
    sections([
        titled(["ROUTER", "PEER", "ADDRESS", "BGP", "HOLD", "BFD", "INTERVAL", "DETECTION"], sessions),
        titled(["ROUTER", "ROUTE", "NEXT HOPS"], routes),
        titled(["CLUSTER", "SERVICE", "ADDRESS", "ANNOUNCED BY"], services),
        faults(&view.faults),
        titled(["NO ANSWER FROM"], view.silent.iter().map(|it| [it.to_string()])),
    ])
}
