//! `exec`: a command in one of a lab's containers, joined to this process's standard streams.

use crate::{
    engine::{Attached, Engine},
    error::{Context, Error, Result, suggest},
    lab::Name,
    retry::briefly,
};
use bollard::container::LogOutput;
use futures::TryStreamExt;
use itertools::Itertools;
use serde_json::json;
use std::io::{IsTerminal, Read};
use tokio::io::AsyncWriteExt;

/// The container that `tor`, `worker2` or a full name means.
pub async fn container(engine: &Engine, lab: &Name, member: &str) -> Result<String> {
    let own = briefly(|| engine.containers())
        .await?
        .into_iter()
        .filter(|it| it.lab() == &**lab)
        .map(|it| it.name)
        .sorted()
        .collect_vec();
    let exact = own.iter().find(|it| **it == member || **it == format!("{lab}-{member}"));
    let found = exact.or(own.iter().filter(|it| it.ends_with(&format!("-{member}"))).exactly_one().ok());
    let short = own.iter().map(|it| it.strip_prefix(&format!("{lab}-")).unwrap_or(it));
    found.cloned().ok_or_else(|| {
        Error::input(format!("lab `{lab}` has no node, router or host named `{member}`")).hint(suggest(member, short))
    })
}

/// Returns the command's exit code.
pub async fn exec(lab: &Name, member: &str, command: &[String]) -> Result<i64> {
    let engine = Engine::connect().await?;
    let is_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let settings = json!({"AttachStdin": true, "Tty": is_terminal, "Env": is_terminal.then_some(["TERM=xterm"])});
    let Attached { id, mut input, mut output } =
        engine.attach(&container(&engine, lab, member).await?, command, settings).await?;
    let _raw = is_terminal.then(RawMode::enter).transpose()?;
    if is_terminal {
        engine.resize(&id, console::Term::stdout().size()).await;
    }
    // A read of standard input cannot be cancelled, so it gets a thread that nothing waits for.
    let (sender, mut typed) = tokio::sync::mpsc::channel::<Vec<u8>>(4);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = std::io::stdin().read(&mut buffer)
            && sender.blocking_send(buffer[..count].to_vec()).is_ok()
        {}
    });
    tokio::spawn(async move {
        while let Some(bytes) = typed.recv().await
            && input.write_all(&bytes).await.is_ok()
        {}
        input.shutdown().await
    });
    let (mut stdout, mut stderr) = (tokio::io::stdout(), tokio::io::stderr());
    while let Some(chunk) = output.try_next().await.context("cannot read the command's output")? {
        let written = match chunk {
            LogOutput::StdErr { message } => stderr.write_all(&message).await.and(stderr.flush().await),
            other => stdout.write_all(&other.into_bytes()).await.and(stdout.flush().await),
        };
        if written.is_err() {
            // The reader has gone, as `head` does.
            return Ok(141);
        }
    }
    engine.exit_code(&id).await
}

struct RawMode;

impl RawMode {
    fn enter() -> Result<Self> {
        crossterm::terminal::enable_raw_mode().map(|()| Self).context("cannot take over the terminal")
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = crossterm::terminal::disable_raw_mode();
    }
}
