//! kindlab's own directories, and how files in them are written and locked.

use crate::error::{Context, Result};
use etcetera::BaseStrategy;
use std::{
    fs::{DirBuilder, File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
};

/// `$KINDLAB_HOME/<name>`, or else below the platform's own directory.
fn directory(name: &str) -> Result<PathBuf> {
    if let Some(home) = std::env::var_os("KINDLAB_HOME").filter(|it| !it.is_empty()) {
        return Ok(std::path::absolute(home).context("cannot resolve KINDLAB_HOME")?.join(name));
    }
    let base = etcetera::choose_base_strategy().context("cannot find the home directory: set KINDLAB_HOME")?;
    Ok(if name == "cache" { base.cache_dir() } else { base.state_dir().unwrap_or(base.data_dir()) }.join("kindlab"))
}

pub fn state() -> Result<PathBuf> {
    directory("state")
}

pub fn cache() -> Result<PathBuf> {
    directory("cache")
}

fn parent_of(path: &Path) -> std::io::Result<&Path> {
    let parent = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(parent).map(|()| parent)
}

/// A private file beside `path`, to be renamed to it.
pub fn draft(path: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    tempfile::Builder::new().prefix(".kindlab-").tempfile_in(parent_of(path)?)
}

/// Replaces a file whole or not at all, and says whether it changed. A new file is private; an old one keeps its mode.
pub fn write(path: &Path, content: &[u8]) -> Result<bool> {
    if std::fs::read(path).is_ok_and(|old| old == content) {
        return Ok(false);
    }
    let replace = || {
        let mut file = draft(path)?;
        file.write_all(content)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Under sudo, the user's file must stay the user's. Anyone else may not, and need not, do this.
                let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
            }
        }
        file.as_file().sync_all()?;
        file.persist(path).map_err(std::io::Error::from)
    };
    replace().map(|_| true).with_context(|| format!("cannot write `{}`", path.display()))
}

/// Writes a file that the user asked for, as any program would: it may be a link or a device.
pub fn publish(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    std::fs::write(path, content).with_context(|| format!("cannot write `{}`", path.display()))
}

/// Holds a lock until the file is dropped or the process dies. `contended` is told who holds it meanwhile.
pub async fn lock(path: &Path, contended: impl FnOnce(&str)) -> Result<File> {
    let goal = || format!("cannot lock `{}`", path.display());
    let mut file =
        parent_of(path).and_then(|_| File::options().create(true).append(true).open(path)).with_context(goal)?;
    let (mut contended, mut backoff) =
        (Some(contended), crate::retry::Backoff::up_to(std::time::Duration::from_millis(100)));
    // Blocking in a thread could not be cancelled.
    while let Err(error) = file.try_lock() {
        if let TryLockError::Error(error) = error {
            return Err(error).with_context(goal);
        }
        contended.take().into_iter().for_each(|tell| tell(std::fs::read_to_string(path).unwrap_or_default().trim()));
        backoff.pause().await;
    }
    file.set_len(0).and_then(|()| writeln!(file, "process {}", std::process::id())).with_context(goal)?;
    Ok(file)
}
