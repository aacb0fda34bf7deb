//! The tier that needs etcd, kube-apiserver, kubectl and helm as plain programs. `scripts/test` installs and runs it.

mod apply;
mod ci;
mod faults;
mod readiness;
mod rehearse;
mod samples;
mod server;
mod steps;
#[path = "../support/mod.rs"]
mod support;
mod watch;
