//! The only code that prints. Data goes to standard output, and progress and errors to standard error.

pub mod documents;
pub mod plan;
mod progress;
pub mod summary;
pub mod view;

pub use progress::Progress;

use crate::error::Error;
use console::style;
use itertools::Itertools;
use std::{fmt::Display, io::Write};

/// A reader that has gone, as `head` does, is no failure.
pub fn data(text: impl Display) {
    let text = text.to_string();
    let _ = std::io::stdout()
        .lock()
        .write_all(if text.ends_with('\n') || text.is_empty() { text } else { text + "\n" }.as_bytes());
}

pub fn json(value: &impl serde::Serialize) {
    data(serde_json::to_string_pretty(value).expect("reports are always JSON"));
}

pub fn remark(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// A container's log may hold control characters, which must not drive a terminal, and which XML cannot hold.
fn printable(text: &str) -> String {
    console::strip_ansi_codes(text).replace(|it: char| it.is_control() && !matches!(it, '\t' | '\n'), "")
}

fn indented(text: &str) -> String {
    printable(text).lines().map(|line| format!("  {line}")).join("\n")
}

pub fn error(error: &Error) {
    let (headline, causes) = error.chain().split_first().expect("a chain is never empty");
    let mut lines = vec![format!("{} {headline}", style("error:").red().bold().for_stderr())];
    lines.extend(causes.iter().map(|it| indented(&format!("cause: {it}"))));
    lines.extend(error.details().iter().map(|it| format!("\n{}", indented(it))));
    lines.extend((!error.hints().is_empty()).then(String::new));
    lines.extend(error.hints().iter().unique().map(|it| format!("{} {it}", style("hint:").cyan().bold().for_stderr())));
    remark(lines.join("\n"));
}

/// Those that are not empty, with a blank line between them.
pub fn sections(all: impl IntoIterator<Item = String>) -> String {
    all.into_iter().filter(|it| !it.is_empty()).join("\n")
}

/// Columns as wide as their widest cell.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().collect_vec();
    let widest = |column: usize| rows.iter().map(|it| it[column].chars().count()).max().unwrap_or(0);
    // The last column needs no padding, and one of its cells can be as long as the table.
    let widths: [usize; N] = std::array::from_fn(|column| if column + 1 < N { widest(column) } else { 0 });
    rows.iter()
        .map(|row| {
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).join("  ").trim_end().to_owned() + "\n"
        })
        .collect()
}

/// A table under its headings, or nothing if it has no rows.
pub fn titled<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_some() { table([headings.map(String::from)].into_iter().chain(rows)) } else { String::new() }
}
