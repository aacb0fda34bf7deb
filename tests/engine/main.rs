//! The tier that needs a container engine. `scripts/test` runs it in the test-bed, and with `--stock` on stock images.

mod bed;
mod comparison;
mod faults;
mod gates;
mod images;
mod labs;
mod library;
mod lifecycle;
mod networking;
mod routers;
mod samples;
mod stock;
#[path = "../support/mod.rs"]
mod support;
