//! The test-bed's one program: the engine proxy on the host, and the stand-in inside a node.

mod node;
mod proxy;

use anyhow::{Result, bail};
use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match arguments.as_slice() {
        ["run", command @ ..] if !command.is_empty() => return proxy::run(command).await,
        ["init"] => node::init().await?,
        ["ctr", rest @ ..] => node::images::ctr(rest)?,
        ["crictl", rest @ ..] => node::images::crictl(rest)?,
        _ => bail!("usage: testbed run COMMAND... | init | ctr ... | crictl ..."),
    }
    Ok(ExitCode::SUCCESS)
}

/// The elements of a JSON array; none for anything else.
fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string's text; empty for anything else.
fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}
