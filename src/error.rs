//! The crate's error: what failed, why, the evidence, and what to try.

use serde::Serialize;
use std::{any::Any, fmt, iter::successors};

/// The result of anything in kindlab that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ErrorKind {
    /// A step or gate failed, and trying again would not help.
    Failed,
    /// A connection broke or a server was busy.
    Transient,
    /// The file or the flags are wrong. Nothing was created.
    Input,
    /// The run was cancelled.
    Interrupted,
}

/// A failure, from the goal that was missed down to its root cause.
#[derive(Clone, Serialize)]
pub struct Error {
    kind: ErrorKind,
    chain: Vec<String>,
    details: Vec<String>,
    hints: Vec<String>,
}

impl Error {
    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Failed, chain: vec![message.into()], details: Vec::new(), hints: Vec::new() }
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::failed(message).of_kind(ErrorKind::Input)
    }

    pub(crate) fn transient(message: impl Into<String>) -> Self {
        Self::failed(message).of_kind(ErrorKind::Transient)
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    pub(crate) fn detail(mut self, detail: impl Into<String>) -> Self {
        self.details.extend(Some(detail.into().trim_end().to_owned()).filter(|it| !it.is_empty()));
        self
    }

    pub(crate) fn within(mut self, goal: impl Into<String>) -> Self {
        self.chain.insert(0, goal.into());
        self
    }

    /// Whether the input, a step or a passing fault is to blame.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What was attempted, then each cause in turn. Never empty.
    pub fn chain(&self) -> &[String] {
        &self.chain
    }

    /// Evidence: problems in a file, unready objects, log lines.
    pub fn details(&self) -> &[String] {
        &self.details
    }

    /// What to try next.
    pub fn hints(&self) -> &[String] {
        &self.hints
    }

    pub(crate) fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Transient
    }

    pub(crate) fn from_source(source: impl std::error::Error + 'static) -> Self {
        if let Some(own) = (&source as &dyn Any).downcast_ref::<Self>() {
            return own.clone();
        }
        let sources = || successors(Some(&source as &(dyn std::error::Error + 'static)), |it| it.source());
        let mut chain: Vec<String> = Vec::new();
        for message in sources().map(describe) {
            // Some libraries repeat their source in their own message.
            if !chain.last().is_some_and(|last| last.contains(&message)) {
                chain.push(message);
            }
        }
        let kind = if sources().any(passes) { ErrorKind::Transient } else { ErrorKind::Failed };
        Self { kind, chain, details: Vec::new(), hints: Vec::new() }
    }
}

fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    use bollard::errors::Error::{DockerResponseServerError, DockerStreamError};
    match error.downcast_ref() {
        Some(DockerResponseServerError { message, .. } | DockerStreamError { error: message }) => message.clone(),
        _ => error.to_string(),
    }
}

/// Whether a library's error is one that a second try may not meet.
fn passes(error: &(dyn std::error::Error + 'static)) -> bool {
    use bollard::errors::Error as Engine;
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
    if let Some(error) = error.downcast_ref::<Engine>() {
        return match error {
            Engine::DockerResponseServerError { status_code, .. } => matches!(status_code, 429 | 502..=504),
            Engine::HyperLegacyError { err } => !err.is_connect(),
            other => matches!(other, Engine::HyperResponseError { .. } | Engine::RequestTimeoutError),
        };
    }
    if let Some(error) = error.downcast_ref::<reqwest::Error>() {
        return error
            .status()
            .map_or(!error.is_builder() && !error.is_connect(), |it| it.is_server_error() || it == 429);
    }
    let kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
    matches!(kind, Some(BrokenPipe | ConnectionAborted | ConnectionReset | TimedOut | UnexpectedEof))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.chain.join(": "))
    }
}

/// The whole report, so that `unwrap` in a test shows the evidence.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}")?;
        self.details.iter().chain(&self.hints).try_for_each(|line| write!(f, "\n{line}"))
    }
}

impl std::error::Error for Error {}

/// Says what was being attempted.
pub(crate) trait Context<T>: Sized {
    fn with_context<S: Into<String>>(self, goal: impl FnOnce() -> S) -> Result<T>;

    fn context(self, goal: &str) -> Result<T> {
        self.with_context(|| goal)
    }
}

impl<T, E: std::error::Error + 'static> Context<T> for Result<T, E> {
    fn with_context<S: Into<String>>(self, goal: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|source| Error::from_source(source).within(goal()))
    }
}

impl<T> Context<T> for Option<T> {
    fn with_context<S: Into<String>>(self, goal: impl FnOnce() -> S) -> Result<T> {
        self.ok_or_else(|| Error::failed(goal()))
    }
}

/// A hint naming the candidate that `wrong` is most likely a slip for, or else all of them.
pub(crate) fn suggest<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> String {
    let candidates: Vec<S> = candidates.into_iter().collect();
    let scored = candidates
        .iter()
        .map(|it| (strsim::jaro_winkler(&wrong.to_lowercase(), &it.as_ref().to_lowercase()), it.as_ref()));
    match scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, nearest)) => format!("did you mean `{nearest}`?"),
        None if candidates.is_empty() => "there is none to choose from: add one".into(),
        None => format!("choose from {}", quoted(candidates.iter().take(30).map(AsRef::as_ref))),
    }
}

/// A comma-separated list, each item in backticks.
pub(crate) fn quoted(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    itertools::join(items.into_iter().map(|it| format!("`{it}`")), ", ")
}
