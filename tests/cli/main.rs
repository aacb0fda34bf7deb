//! The tier that needs nothing: the binary, on files.

mod bad_input;
mod commands;
mod first_minute;
mod patches;
#[path = "../support/mod.rs"]
mod support;
