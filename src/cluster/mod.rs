//! A cluster's API: apply, watch, kubeconfig.

mod api;
pub mod apply;
pub mod diagnose;
mod discovery;
pub mod gate;
mod inventory;
pub mod kubeconfig;
pub mod targets;
pub mod vigil;
pub mod webhook;

pub use api::Api;
pub use discovery::Resource;
pub use inventory::{Inventory, LABEL as LAB_LABEL};
