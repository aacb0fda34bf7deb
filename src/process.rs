//! Programs on this machine. None outlives the future that waits for it.

use crate::error::{Context, Error, Result};
use std::{ffi::OsStr, process::Stdio};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).kill_on_drop(true);
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?));
    }
    command
}

/// Finishes async work from inside a `drop`, which may be blocking the very runtime that it would need.
pub fn finish_now<T: Send, F: Future<Output = Result<T>>>(work: impl FnOnce() -> F + Send) -> Result<T> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.context("cannot start a runtime")?.block_on(work())
    };
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|_| Err(Error::failed("cleaning up panicked")))
}

/// Kills a child's whole process group when dropped, unless it has ended by itself.
pub struct Group(pub Child);

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(id) = self.0.id().and_then(|it| rustix::process::Pid::from_raw(it as i32)) {
            let _ = rustix::process::kill_process_group(id, rustix::process::Signal::KILL);
        }
    }
}

/// What a program left when it ended.
#[derive(Debug, Default)]
pub struct Output {
    pub code: i64,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Fails unless the exit code is 0, with the last lines printed.
    pub fn checked(self, what: &str) -> Result<Self> {
        if self.code == 0 {
            return Ok(self);
        }
        let error = Error::failed(format!("{what} exited with {}", self.code));
        Err([&self.stdout, &self.stderr]
            .iter()
            .fold(error, |error, bytes| error.detail(last_lines(&String::from_utf8_lossy(bytes), 15))))
    }
}

pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> =
        text.lines().filter(|it| !it.trim().is_empty()).map(|it| console::truncate_str(it, 400, "…")).collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// Output goes to files, not pipes, so that a program which leaves a daemon behind still counts as ended.
pub async fn run(mut command: Command, input: &[u8]) -> Result<Output> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let finish = async {
        let files = [tempfile::NamedTempFile::new()?, tempfile::NamedTempFile::new()?];
        let mut child =
            Group(command.stdin(Stdio::piped()).stdout(files[0].reopen()?).stderr(files[1].reopen()?).spawn()?);
        if let Some(mut stdin) = child.0.stdin.take() {
            // A program may end without reading.
            let _ = stdin.write_all(input).await;
        }
        let code = child.0.wait().await?.code().unwrap_or(-1).into();
        std::io::Result::Ok(Output { code, stdout: std::fs::read(&files[0])?, stderr: std::fs::read(&files[1])? })
    };
    finish.await.with_context(|| format!("cannot run `{program}`"))
}
