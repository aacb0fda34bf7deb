//! From kinds, and from kubectl's words for them, to paths.

use super::Api;
use crate::{
    error::{Error, Result, suggest},
    json::Json,
    object::GroupKind,
};
use futures::future::join_all;
use itertools::Itertools;
use serde_json::Value;
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};
use tokio::sync::OnceCell;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Resource {
    pub api_version: String,
    pub kind: GroupKind,
    pub plural: String,
    pub namespaced: bool,
    short_names: Vec<String>,
}

impl Resource {
    /// A kind that every cluster has, so that it need not be asked.
    pub fn built_in(api_version: &str, kind: &str, namespaced: bool) -> Self {
        Self {
            api_version: api_version.into(),
            kind: GroupKind::new(api_version, kind),
            plural: kind.to_lowercase() + "s",
            namespaced,
            short_names: Vec::new(),
        }
    }

    pub fn collection(&self, namespace: Option<&str>) -> String {
        let namespace =
            namespace.filter(|_| self.namespaced).map_or(String::new(), |it| format!("/namespaces/{}", segment(it)));
        format!("{}{namespace}/{}", root(&self.api_version), self.plural)
    }

    pub fn path(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), segment(name))
    }
}

fn segment(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).join("").replace('+', "%20")
}

fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(api_version)),
    }
}

/// The resources of each API version, asked for once however many want them at the same time.
#[derive(Default)]
pub struct Discovered(Mutex<HashMap<String, Arc<OnceCell<Vec<Resource>>>>>);

impl Api {
    async fn resources(&self, api_version: &str, fresh: bool) -> Result<Arc<OnceCell<Vec<Resource>>>> {
        let cell = {
            let mut known = self.discovered.0.lock().expect("never poisoned");
            let cell = known.entry(api_version.into()).or_default();
            if fresh && cell.initialized() {
                *cell = Arc::default();
            }
            cell.clone()
        };
        let resource = |it: &Value| Resource {
            plural: it["name"].text().into(),
            short_names: it["shortNames"].items().iter().map(Json::plain).collect(),
            ..Resource::built_in(api_version, it["kind"].text(), it["namespaced"] == true)
        };
        let ask = async || {
            Ok(self.get(&root(api_version)).await?.unwrap_or_default()["resources"]
                .items()
                .iter()
                .map(resource)
                .filter(|it| !it.plural.contains('/'))
                .collect())
        };
        cell.get_or_try_init::<Error, _, _>(ask).await?;
        Ok(cell)
    }

    /// None if the cluster does not serve the kind now.
    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Option<Resource>> {
        for fresh in [false, true] {
            if let Some(found) =
                self.resources(api_version, fresh).await?.get().into_iter().flatten().find(|it| it.kind.kind == kind)
            {
                return Ok(Some(found.clone()));
            }
        }
        Ok(None)
    }

    /// Every resource, the core group's first and each group's preferred version before its others.
    ///
    /// An aggregated API that is down must not hide the rest, so a group's error comes beside them.
    async fn all_resources(&self) -> Result<(Vec<Resource>, Option<Error>)> {
        let groups = self.get("/apis").await?.unwrap_or_default();
        let versions =
            groups["groups"].items().iter().flat_map(|it| it["versions"].items()).map(|it| it["groupVersion"].text());
        let found = join_all(["v1"].into_iter().chain(versions).map(|it| self.resources(it, true)).collect_vec()).await;
        let (cells, errors): (Vec<_>, Vec<_>) = found.into_iter().partition_result();
        Ok((cells.iter().flat_map(|it| it.get()).flatten().cloned().collect(), errors.into_iter().next()))
    }

    /// `deploy`, `Deployment`, `deployments.apps` or `deployments.v1.apps`.
    pub async fn resource_called(&self, word: &str) -> Result<Resource> {
        let word = word.to_lowercase();
        let (name, qualifier) = word.split_once('.').unwrap_or((&word, ""));
        let matches = |it: &&Resource| {
            let version = it.api_version.rsplit('/').next().unwrap_or_default();
            let in_group = ["", &it.kind.group, format!("{version}.{}", it.kind.group).trim_end_matches('.')]
                .contains(&qualifier)
                || it.kind.group.starts_with(&format!("{qualifier}."));
            in_group
                && (it.plural == name
                    || it.kind.kind.eq_ignore_ascii_case(name)
                    || it.short_names.iter().any(|it| it == name))
        };
        // Most waits are for these, which come first anyway.
        for common in ["v1", "apps/v1"] {
            if let Some(found) = self.resources(common, false).await?.get().into_iter().flatten().find(matches) {
                return Ok(found.clone());
            }
        }
        let (all, unanswered) = self.all_resources().await?;
        let unknown = || match unanswered {
            Some(error) => error.within(format!("no kind is called `{word}` in the API groups that answer")),
            None => Error::failed(format!("the cluster has no kind called `{word}`"))
                .hint(suggest(name, all.iter().map(|it| &it.plural).unique())),
        };
        all.iter().find(matches).cloned().ok_or_else(unknown)
    }

    pub async fn unknown_kind(&self, api_version: &str, kind: &str) -> Error {
        let (all, _) = self.all_resources().await.unwrap_or_default();
        let hint = match all.iter().find(|it| it.kind.kind == kind) {
            Some(other) => format!("did you mean `apiVersion: {}`?", other.api_version),
            None => Some(suggest(kind, all.iter().map(|it| &it.kind.kind).unique()))
                .filter(|it| it.starts_with("did"))
                .unwrap_or("apply its CRD in this step, or in one that this one needs".into()),
        };
        Error::failed(format!("the cluster has no kind `{kind}` in `{api_version}`")).hint(hint)
    }
}
