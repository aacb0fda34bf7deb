//! Where a lab's manifests and charts come from: the cache if their digest is known, and otherwise the network.

use crate::{
    digest::{Digest, sha256},
    error::{Context, Error, Result},
    home,
    lock::{Lock, Pin},
};
use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

#[derive(Debug, Clone, Default)]
pub struct Supply {
    pub lock: Option<Arc<Lock>>,
    pub offline: bool,
    /// With it, all that is obtained is cached, and noted here.
    pub gathered: Option<Arc<Mutex<Lock>>>,
}

/// Files named by their SHA-256, and for each download that `fetch` made a `.pin` that says which is its file.
pub fn directory() -> Result<PathBuf> {
    Ok(home::cache()?.join("downloads"))
}

pub fn unavailable(what: impl std::fmt::Display) -> Error {
    Error::failed(format!("`{what}` has not been fetched, and `--offline` is given"))
        .hint("run `kindlab fetch` while online")
}

impl Supply {
    /// Whether whatever the network has now will do.
    pub fn is_free(&self) -> bool {
        self.lock.is_none() && !self.offline && self.gathered.is_none()
    }

    pub fn gather(&self, note: impl FnOnce(&mut Lock)) {
        if let Some(all) = &self.gathered {
            note(&mut all.lock().expect("never poisoned"));
        }
    }

    /// `get` is asked for a version of it, and returns the content and the version that it has.
    pub async fn file<F: Future<Output = Result<(Vec<u8>, Option<String>)>>>(
        &self,
        key: &str,
        stated: Option<Digest>,
        get: impl FnOnce(Option<String>) -> F,
    ) -> Result<Vec<u8>> {
        let (cache, note) = (directory()?, directory()?.join(sha256(key) + ".pin"));
        let pin = match (stated, &self.lock) {
            (Some(digest), _) => Some(Pin { digest, version: None }),
            (None, Some(lock)) => Some(lock.download(key)?.clone()),
            (None, None) => {
                std::fs::read(&note).ok().filter(|_| self.offline).and_then(|it| serde_json::from_slice(&it).ok())
            }
        };
        let _one_download = home::lock(&note.with_extension("lock"), |_| ()).await?;
        let cached = pin.as_ref().and_then(|pin| {
            let bytes = std::fs::read(cache.join(pin.digest.hex())).ok().filter(|it| Digest::of(it) == pin.digest)?;
            Some((bytes, pin.clone()))
        });
        let (bytes, found) = match cached {
            Some(cached) => cached,
            None if self.offline => return Err(unavailable(key)),
            None => {
                let (bytes, version) = get(pin.as_ref().and_then(|it| it.version.clone())).await?;
                let digest = Digest::of(&bytes);
                if let Some(expected) = pin.as_ref().map(|it| &it.digest).filter(|it| **it != digest) {
                    return Err(Error::failed(format!("its SHA-256 is {}, not {}", digest.hex(), expected.hex()))
                        .hint("the file was changed or cut short, and has not been cached"));
                }
                if pin.is_some() || self.gathered.is_some() {
                    home::write(&cache.join(digest.hex()), &bytes)?;
                }
                (bytes, Pin { digest, version })
            }
        };
        if self.gathered.is_some() {
            home::write(&note, &serde_json::to_vec(&found).context("cannot note a download")?)?;
        }
        self.gather(|all| drop(all.downloads.insert(key.into(), found)));
        Ok(bytes)
    }
}
