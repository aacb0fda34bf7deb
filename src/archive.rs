//! Files on their way into and out of containers.

use crate::error::{Context, Result};
use std::{collections::BTreeMap, io::Read, path::Path};

pub struct File {
    /// Absolute, inside the container.
    pub path: String,
    content: Content,
}

enum Content {
    Text { text: String, mode: u32 },
    Link(String),
}

impl File {
    pub fn public(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self { path: path.into(), content: Content::Text { text: text.into(), mode: 0o644 } }
    }

    pub fn private(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self { path: path.into(), content: Content::Text { text: text.into(), mode: 0o600 } }
    }

    pub fn link(path: impl Into<String>, target: impl Into<String>) -> Self {
        Self { path: path.into(), content: Content::Link(target.into()) }
    }

    pub fn text(&self) -> &str {
        let (Content::Text { text, .. } | Content::Link(text)) = &self.content;
        text
    }
}

/// Text files by absolute path.
pub type Files = BTreeMap<String, String>;

/// The same files always give the same bytes. Directories get no entries, so those that exist keep their modes.
pub fn pack(files: &[File]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for File { path, content } in files {
        let (mut header, name) = (tar::Header::new_gnu(), path.trim_start_matches('/'));
        header.set_size(0);
        let appended = match content {
            Content::Text { text, mode } => {
                header.set_mode(*mode);
                header.set_size(text.len() as u64);
                archive.append_data(&mut header, name, text.as_bytes())
            }
            Content::Link(target) => {
                header.set_entry_type(tar::EntryType::Symlink);
                archive.append_link(&mut header, name, target)
            }
        };
        appended.with_context(|| format!("cannot pack `{path}`"))?;
    }
    archive.into_inner().context("cannot pack files")
}

/// The text files of an archive of `path`.
pub fn unpack(path: &str, archive: &[u8]) -> std::io::Result<Files> {
    let parent = Path::new(path).parent().and_then(Path::to_str).unwrap_or_default().trim_end_matches('/');
    let mut files = Files::new();
    for entry in tar::Archive::new(archive).entries()? {
        let (mut entry, mut text) = (entry?, String::new());
        if entry.header().entry_type().is_file() && entry.read_to_string(&mut text).is_ok() {
            files.insert(format!("{parent}/{}", entry.path()?.display()), text);
        }
    }
    Ok(files)
}
