//! Child processes and their logs.

use anyhow::{Result, ensure};
use std::{fs::File, io::Write, path::Path, process::Stdio};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

pub const JOURNAL: &str = "/var/log/journal.log";

fn append(path: &Path) -> std::io::Result<File> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::options().create(true).append(true).open(path)
}

pub fn log(path: impl AsRef<Path>, line: &str) {
    let _ = append(path.as_ref()).and_then(|mut file| writeln!(file, "{line}"));
}

/// Starts a program that dies with its handle.
pub fn spawn(command: &[impl AsRef<str>], log: impl AsRef<Path>) -> Result<Child> {
    let log = append(log.as_ref())?;
    let mut child = Command::new(command[0].as_ref());
    child.args(command[1..].iter().map(AsRef::as_ref)).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    Ok(child.kill_on_drop(true).spawn()?)
}

/// Runs a program to its end with `input` on its standard input.
pub async fn feed(command: &[&str], input: &str) -> Result<String> {
    let mut child = Command::new(command[0])
        .args(&command[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(input.as_bytes()).await?;
    }
    let output = child.wait_with_output().await?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(output.status.success(), "{command:?}: {stdout}{}", String::from_utf8_lossy(&output.stderr));
    Ok(stdout)
}

/// Runs `ip` commands, one a line.
pub async fn ip(lines: &str) -> Result<()> {
    if !lines.is_empty() {
        feed(&["ip", "-force", "-batch", "-"], lines).await?;
    }
    Ok(())
}
