//! Turns one file into a working local Kubernetes lab: kind nodes, Calico, MetalLB, FRR routers, and your own steps.
//!
//! ```no_run
//! # async fn example() -> kindlab::Result<()> {
//! let lab = kindlab::Lab::load(kindlab::Input::file("configs/bgp-bfd.yaml")?, Default::default())?;
//! lab.up(&Default::default()).await?;
//! let client: kube::Client = lab.client(None).await?;
//! kindlab::down(lab.name(), &Default::default()).await?;
//! # Ok(()) }
//! ```
//!
//! A test wants a [`TemporaryLab`]. `docs/architecture.md` in the repository says how the modules fit together.

#![warn(missing_docs)]

mod addons;
mod api_server;
mod archive;
mod cluster;
mod digest;
mod download;
mod engine;
mod error;
mod failover;
mod faults;
mod graph;
mod home;
mod image;
mod json;
mod lab;
mod lock;
mod node;
mod object;
mod ops;
mod plan;
mod process;
mod protocol;
mod readiness;
mod retry;
mod router;
mod steps;
mod store;
mod supply;
mod templates;
mod tls;
mod yaml;

#[doc(hidden)]
pub mod cli;
mod report;

#[doc(hidden)]
pub use api_server::ApiServer;
pub use cluster::apply::{Action, Change};
pub use error::{Error, ErrorKind, Result};
pub use image::Image;
pub use lab::{Input, Name, Overrides};
pub use ops::{Lab, Summary, TemporaryLab, down, list, stop};
pub use steps::{Event, Options, Report, Status, StepReport};

/// Property tests run the same cases every time, and leave no file behind.
#[cfg(test)]
fn seeded() -> proptest::prelude::ProptestConfig {
    proptest::prelude::ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
