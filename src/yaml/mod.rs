//! YAML as kubectl reads it. serde-saphyr reads and serde_yaml writes, each through one function.

mod decode;
mod manifest;
mod problem;
mod tree;
mod write;

pub use decode::decode;
pub use manifest::{manifest, objects, objects_of};
pub use problem::{Position, Problem, Source, refuse};
pub use tree::{Content, Node};
pub use write::{to_stream, to_string};

use crate::error::{Context, Result};
use serde::de::DeserializeOwned;
use std::{io::Read, path::Path};

/// The most that one manifest or kubeconfig may hold.
pub const MAX_BYTES: usize = 32 << 20;

/// The documents of a stream, without the empty ones.
fn documents<T: DeserializeOwned>(
    source: &Source,
    duplicate_keys: serde_saphyr::DuplicateKeyPolicy,
) -> Result<Vec<T>, Problem> {
    let mut options = serde_saphyr::Options::default();
    options.legacy_octal_numbers = true;
    options.with_snippet = false;
    options.duplicate_keys = duplicate_keys;
    // Aliases may multiply a file, but not without bound: a real file has more than two bytes to an event.
    let events = source.text.len() / 2 + 200_000;
    options.alias_limits.max_total_replayed_events = events;
    if let Some(budget) = &mut options.budget {
        budget.enforce_alias_anchor_ratio = false;
        (budget.max_events, budget.max_nodes, budget.max_documents, budget.max_depth) =
            (events * 2, events, 100_000, 128);
    }
    serde_saphyr::from_str_multiple_with_options(&source.text, options).map_err(|error| source.syntax_error(&error))
}

/// A stream's documents as JSON. As for kubectl, the last of two equal keys wins.
pub fn values(name: &str, text: &str) -> Result<Vec<serde_json::Value>> {
    documents(&Source::new(name, text), serde_saphyr::DuplicateKeyPolicy::LastWins)
        .map_err(|problem| refuse(name, "YAML", vec![problem]))
}

/// Reads text of at most `limit` bytes.
pub fn read_text(input: impl Read, limit: usize) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if input.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(std::io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20)));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed { Err(std::io::Error::other("it is not UTF-8 text: save it as UTF-8")) } else { Ok(text.into_owned()) }
}

pub fn read_file(path: &Path, limit: usize) -> Result<String> {
    std::fs::File::open(path)
        .and_then(|file| read_text(file, limit))
        .with_context(|| format!("cannot read `{}`", path.display()))
}
