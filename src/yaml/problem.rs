//! What is wrong with a file, and where.

use crate::error::Error;
use std::{fmt, sync::Arc};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

impl From<serde_saphyr::Location> for Position {
    fn from(location: serde_saphyr::Location) -> Self {
        Self { line: location.line(), column: location.column() }
    }
}

/// A file's name and text.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub name: Arc<str>,
    pub text: Arc<str>,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.trim_start_matches('\u{feff}').into() }
    }

    pub fn problem(&self, at: Position, message: impl Into<String>, hint: impl Into<String>) -> Problem {
        Problem { file: self.name.clone(), at, message: message.into(), hint: hint.into() }
    }

    pub(super) fn syntax_error(&self, error: &serde_saphyr::Error) -> Problem {
        let full = error.to_string();
        let message = full.split(" at line ").next().unwrap_or(&full);
        let at = error.location().map(Position::from).unwrap_or_default();
        match message.split_once(", set DuplicateKeyPolicy") {
            Some((message, _)) => self.problem(at, message, "keep one of the two"),
            None if error.budget_breach().is_some() || message.contains("replay") => self.problem(
                at,
                "the file nests too deeply, or its aliases expand too far",
                "see the limits in docs/lab-file.md",
            ),
            None => self.problem(at, message, "check the indentation and the quoting here and just above"),
        }
    }
}

/// Never quotes the file's line, which may hold a secret.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub file: Arc<str>,
    pub at: Position,
    pub message: String,
    pub hint: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}:{}:{}: {}\n  hint: {}",
            self.file,
            self.at.line.max(1),
            self.at.column.max(1),
            self.message,
            self.hint
        )
    }
}

/// The error for a file that is not `what` it should be.
pub fn refuse(file: &str, what: &str, mut problems: Vec<Problem>) -> Error {
    problems.sort();
    problems.dedup();
    problems
        .iter()
        .fold(Error::input(format!("`{file}` is not valid {what}")), |error, problem| error.detail(problem.to_string()))
}
