//! Commands in containers.

use super::{Engine, request, unless};
use crate::{
    error::{Context, Result},
    json::Json,
    process::Output,
    retry::Backoff,
};
use bollard::{
    container::LogOutput, exec::StartExecResults, models::ExecConfig, query_parameters::AttachContainerOptions,
};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use serde_json::json;
use std::{pin::Pin, time::Duration};
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::io::StreamReader;

/// A running command.
pub struct Attached {
    pub id: String,
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: BoxStream<'static, Result<LogOutput, bollard::errors::Error>>,
}

impl Attached {
    /// Its standard output. The command's input stays open for as long as this is kept.
    pub fn lines(self) -> Lines {
        let stdout = self.output.try_filter(|it| std::future::ready(matches!(it, LogOutput::StdOut { .. })));
        let bytes = stdout.map_ok(LogOutput::into_bytes).map_err(std::io::Error::other).boxed();
        Lines { lines: StreamReader::new(bytes).lines(), _input: self.input }
    }
}

pub struct Lines {
    lines: tokio::io::Lines<StreamReader<BoxStream<'static, std::io::Result<Bytes>>, Bytes>>,
    _input: Pin<Box<dyn AsyncWrite + Send>>,
}

impl Lines {
    pub async fn next(&mut self) -> Result<Option<String>> {
        self.lines.next_line().await.context("cannot read a command's output")
    }
}

impl Engine {
    /// Starts a container, joined to its standard streams.
    pub async fn start_attached(&self, name: &str) -> Result<Attached> {
        let options =
            AttachContainerOptions { stdin: true, stdout: true, stderr: true, stream: true, ..Default::default() };
        let attached = self
            .docker
            .attach_container(name, Some(options))
            .await
            .with_context(|| format!("cannot attach to `{name}`"))?;
        self.start(name).await.map(|()| Attached { id: name.into(), input: attached.input, output: attached.output })
    }

    /// `settings` adds to the Engine API's exec request.
    pub async fn attach(
        &self,
        container: &str,
        command: &[impl AsRef<str>],
        mut settings: serde_json::Value,
    ) -> Result<Attached> {
        command.iter().for_each(|word| settings["Cmd"].append(word.as_ref().into()));
        json_patch::merge(&mut settings, &json!({"AttachStdout": true, "AttachStderr": true}));
        let goal = || format!("cannot run `{}` in `{container}`", command[0].as_ref());
        let options = bollard::exec::StartExecOptions { tty: settings["Tty"] == true, ..Default::default() };
        let created = unless(&[409], self.docker.create_exec(container, request::<ExecConfig>(settings)?).await);
        let Some(id) = created.with_context(goal)?.map(|it| it.id) else {
            return Err(self.post_mortem(container).await);
        };
        match self.docker.start_exec(&id, Some(options)).await.with_context(goal)? {
            StartExecResults::Attached { output, input } => Ok(Attached { id, input, output }),
            StartExecResults::Detached => None.with_context(goal),
        }
    }

    /// Sets a terminal's rows and columns. A command that has already ended refuses, which is no matter.
    pub async fn resize(&self, exec: &str, (height, width): (u16, u16)) {
        let _ = self.docker.resize_exec(exec, bollard::exec::ResizeExecOptions { height, width }).await;
    }

    /// The engine may record the exit code a moment after the output ends.
    pub async fn exit_code(&self, exec: &str) -> Result<i64> {
        let mut backoff = Backoff::up_to(Duration::from_millis(200));
        loop {
            let state = self.docker.inspect_exec(exec).await.context("cannot read a command's exit code")?;
            if let Some(code) = state.exit_code.filter(|_| state.running != Some(true)) {
                return Ok(code);
            }
            backoff.pause().await;
        }
    }

    pub async fn run(&self, container: &str, command: &[impl AsRef<str>]) -> Result<Output> {
        let attached = self.attach(container, command, json!({})).await?;
        self.finish(&attached.id, attached.output).await
    }

    /// Runs a command with a stream on its standard input.
    pub async fn feed(
        &self,
        container: &str,
        command: &[impl AsRef<str>],
        bytes: impl Stream<Item = Bytes>,
    ) -> Result<Output> {
        let Attached { id, mut input, output } = self.attach(container, command, json!({"AttachStdin": true})).await?;
        let write = async {
            let mut bytes = std::pin::pin!(bytes);
            // A command that stops reading says why in its own output.
            while let Some(chunk) = bytes.next().await
                && input.write_all(&chunk).await.is_ok()
            {}
            let _ = input.shutdown().await;
            std::future::pending().await
        };
        tokio::select! { output = self.finish(&id, output) => output, never = write => never }
    }

    pub async fn finish(
        &self,
        exec: &str,
        mut stream: BoxStream<'static, Result<LogOutput, bollard::errors::Error>>,
    ) -> Result<Output> {
        let mut output = Output::default();
        while let Some(chunk) = stream.try_next().await.context("cannot read a command's output")? {
            match chunk {
                LogOutput::StdErr { message } => output.stderr.extend(message),
                other => output.stdout.extend(other.into_bytes()),
            }
        }
        Ok(Output { code: self.exit_code(exec).await?, ..output })
    }
}
