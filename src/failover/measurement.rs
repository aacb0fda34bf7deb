//! A measurement's trials: against a bound, as a table, and as a timeline.

use super::trial::Trial;
use crate::{
    error::{Error, Result},
    lab::{Name, fault::Fault, scalars::Span},
    templates,
};
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use std::{fmt, net::SocketAddr};

#[derive(Debug, Clone, Serialize)]
pub struct Measurement {
    pub fault: Fault,
    pub client: Name,
    pub router: Option<Name>,
    pub to: SocketAddr,
    pub trials: Vec<Trial>,
}

impl Measurement {
    pub fn check(&self, bound: Option<Span>) -> Result<()> {
        let worst = self.trials.iter().map(|it| it.outage_ms).max().unwrap_or(0);
        match bound.map(|it| it.0.as_millis() as i64).filter(|it| worst > *it) {
            Some(bound) => Err(Error::failed(format!("requests failed for {worst}ms, and the bound is {bound}ms"))),
            None => Ok(()),
        }
    }

    pub fn svg(&self) -> String {
        let times = self
            .trials
            .iter()
            .flat_map(|it| [it.bfd_down_ms, it.bgp_down_ms, it.withdrawn_ms, it.failed_at_ms.last().copied()]);
        let axis = templates::Axis::to(times.flatten().max().unwrap_or(0) as f64);
        let row = |it: &Trial| {
            let at = |ms: Option<i64>| ms.map(|it| axis.percent(it as f64));
            let failed = it.failed_at_ms.iter().map(|it| axis.percent(*it as f64)).collect_vec();
            json!({"failed": failed, "bfd": at(it.bfd_down_ms), "withdrawn": at(it.withdrawn_ms), "outage": it.outage_ms})
        };
        let title = format!("{}: from {} to {}", self.fault, self.client, self.to);
        templates::render(
            "failover.svg",
            &json!({"title": title, "ticks": axis.ticks(), "rows": self.trials.iter().map(row).collect_vec()}),
        )
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "TRIAL  BFD DOWN  BGP DOWN  WITHDRAWN   OUTAGE  REQUESTS FAILED")?;
        self.trials.iter().zip(1..).try_for_each(|(it, number): (_, u32)| {
            let [bfd, bgp, withdrawn, outage] = [it.bfd_down_ms, it.bgp_down_ms, it.withdrawn_ms, Some(it.outage_ms)]
                .map(|it| it.map_or("-".into(), |ms| format!("{ms}ms")));
            write!(
                f,
                "\n{number:<5}  {bfd:>8}  {bgp:>8}  {withdrawn:>9}  {outage:>7}  {} of {}",
                it.failed_at_ms.len(),
                it.requests
            )
        })
    }
}
