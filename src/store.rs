//! A lab's private directory: what it was made from, its kubeconfigs, and its lock.
//!
//! The engine's labels and the cluster's objects are the truth. Without this directory a lab still comes up and goes down.

use crate::{
    error::{Context, Error, Result},
    home,
    json::without_unset,
    lab::{Input, Name, Overrides},
    object::Object,
    yaml,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::{collections::HashSet, path::PathBuf};

/// Of `lab.json`, and of the directory's layout.
pub const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub input: Input,
    pub overrides: Overrides,
    /// The files that the lab's contexts were merged into.
    pub kubeconfigs: Vec<PathBuf>,
}

impl Record {
    pub fn parse(text: &str) -> Result<Self> {
        let value: serde_json::Value = serde_json::from_str(text).context("it is not JSON")?;
        match value["format"].as_u64() {
            Some(format) if format > FORMAT.into() => {
                Err(Error::failed(format!("it has format {format}, from a newer kindlab")).hint("upgrade kindlab"))
            }
            _ => serde_json::from_value(value).context("it is damaged"),
        }
    }
}

#[derive(Clone)]
pub struct Store {
    pub directory: PathBuf,
    lock: PathBuf,
}

impl Store {
    pub fn of(lab: &Name) -> Result<Self> {
        let state = home::state()?;
        // The lock lives outside, since removing a locked file would let a second run in.
        Ok(Self { directory: state.join("labs").join(&**lab), lock: state.join("locks").join(&**lab) })
    }

    pub fn names() -> Result<Vec<Name>> {
        let entries = std::fs::read_dir(home::state()?.join("labs")).into_iter().flatten().flatten();
        Ok(entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect())
    }

    pub async fn lock(&self, contended: impl FnOnce(&str)) -> Result<std::fs::File> {
        home::lock(&self.lock, contended).await
    }

    pub fn record(&self) -> Result<Option<Record>> {
        let path = self.directory.join("lab.json");
        let read = || {
            Record::parse(&yaml::read_file(&path, yaml::MAX_BYTES)?)
                .with_context(|| format!("cannot use `{}`", path.display()))
        };
        path.exists().then(read).transpose()
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        home::write(
            &self.directory.join("lab.json"),
            &serde_json::to_vec_pretty(record).context("cannot record the lab")?,
        )
        .map(drop)
    }

    pub fn kubeconfig(&self, cluster: &Name) -> PathBuf {
        self.directory.join("kubeconfig").join(&**cluster)
    }

    pub fn kubeconfigs(&self) -> Vec<serde_json::Value> {
        let entries = std::fs::read_dir(self.directory.join("kubeconfig")).into_iter().flatten().flatten();
        entries.filter_map(|it| crate::cluster::kubeconfig::read(&it.path()).ok()).collect()
    }

    /// The containers whose links may have faults. They know which, but asking them all takes time.
    pub fn faulted(&self) -> HashSet<String> {
        let entries = std::fs::read_dir(self.directory.join("faulted")).into_iter().flatten().flatten();
        entries.filter_map(|it| it.file_name().into_string().ok()).collect()
    }

    pub fn set_faulted(&self, container: &str, is_faulted: bool) -> Result<()> {
        let path = self.directory.join("faulted").join(container);
        match is_faulted {
            true => home::write(&path, b"").map(drop),
            false if path.exists() => std::fs::remove_file(path).context("cannot record the lab"),
            false => Ok(()),
        }
    }

    fn applied_path(&self, step: &Name) -> PathBuf {
        self.directory.join("applied").join(&**step)
    }

    /// Keeps what gates need of a step's objects, so that they can be judged after the files have moved on.
    pub fn save_applied(&self, step: &Name, objects: &[Object]) -> Result<()> {
        let outline = |Object { value, .. }: &Object| {
            let metadata = json!({"name": value["metadata"]["name"], "namespace": value["metadata"]["namespace"]});
            without_unset(
                json!({"apiVersion": value["apiVersion"], "kind": value["kind"], "metadata": metadata, "webhooks": value["webhooks"], "spec": {"ttlSecondsAfterFinished": value["spec"]["ttlSecondsAfterFinished"]}}),
            )
        };
        home::write(&self.applied_path(step), itertools::join(objects.iter().map(outline), "\n").as_bytes()).map(drop)
    }

    pub fn applied(&self, step: &Name) -> Result<Vec<Object>> {
        let text =
            yaml::read_file(&self.applied_path(step), yaml::MAX_BYTES).context("the step has not been applied")?;
        Ok(yaml::objects(step, &text)?.into_iter().map(|it| it.value.into()).collect())
    }

    /// Says whether there was anything to remove.
    pub fn remove(&self) -> Result<bool> {
        let existed = self.directory.exists();
        if existed {
            std::fs::remove_dir_all(&self.directory)
                .with_context(|| format!("cannot remove `{}`", self.directory.display()))?;
        }
        Ok(existed)
    }
}
