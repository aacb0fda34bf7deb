//! The API server, by path and as JSON.

use super::TICK;
use crate::{items, text};
use anyhow::Result;
use futures::{StreamExt, TryStreamExt, io::AsyncBufReadExt};
use serde_json::Value;
use std::collections::BTreeMap;
use tokio::{sync::watch, task::JoinSet};

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub config: kube::Config,
}

impl Api {
    pub fn new(mut config: kube::Config) -> Result<Self> {
        config.proxy_url = None;
        config.default_retry = false;
        Ok(Self { client: config.clone().try_into()?, config })
    }

    pub async fn from_file(path: &str) -> Result<Self> {
        Self::new(
            kube::Config::from_custom_kubeconfig(kube::config::Kubeconfig::read_from(path)?, &Default::default())
                .await?,
        )
    }

    pub async fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let content_type = match method {
            "PATCH" if path.ends_with("/status") => "application/strategic-merge-patch+json",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        Ok(self
            .client
            .request(http::Request::builder().method(method).uri(path).header("content-type", content_type).body(body)?)
            .await?)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path, &Value::Null).await
    }

    /// Creates an object unless it exists.
    pub async fn create(&self, path: &str, object: &Value) -> Result<()> {
        match self.call("POST", path, object).await {
            Err(error) if !matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Follows collections. Each path must end in `?` or `&`.
    pub fn follow<const N: usize>(&self, paths: [&str; N]) -> Mirror<N> {
        let (sender, receiver) = watch::channel(std::array::from_fn(|_| None));
        let mut tasks = JoinSet::new();
        for (index, path) in paths.into_iter().enumerate() {
            let (api, path, sender) = (self.clone(), path.to_owned(), sender.clone());
            tasks.spawn(async move {
                let publish = |objects| sender.send_modify(|all: &mut [_; N]| all[index] = Some(objects));
                loop {
                    super::until(&path, || api.list_and_watch(&path, &publish)).await;
                    tokio::time::sleep(TICK).await;
                }
            });
        }
        Mirror { receiver, _tasks: tasks }
    }

    async fn list_and_watch(&self, path: &str, publish: &impl Fn(Vec<Value>)) -> Result<()> {
        let key = |object: &Value| format!("{}/{}", text(&object["metadata"]["namespace"]), name(object));
        let list = self.get(path).await?;
        let mut objects: BTreeMap<_, _> = items(&list["items"]).iter().map(|it| (key(it), it.clone())).collect();
        publish(objects.values().cloned().collect());
        let request = http::Request::get(format!(
            "{path}watch=true&resourceVersion={}",
            text(&list["metadata"]["resourceVersion"])
        ));
        let mut lines = self.client.request_stream(request.body(Vec::new())?).await?.lines().boxed();
        while let Some(line) = lines.try_next().await? {
            let mut event: Value = serde_json::from_str(&line)?;
            let object = event["object"].take();
            match text(&event["type"]) {
                "ADDED" | "MODIFIED" => objects.insert(key(&object), object),
                "DELETED" => objects.remove(&key(&object)),
                _ => break,
            };
            publish(objects.values().cloned().collect());
        }
        Ok(())
    }
}

pub struct Mirror<const N: usize> {
    receiver: watch::Receiver<[Option<Vec<Value>>; N]>,
    _tasks: JoinSet<()>,
}

impl<const N: usize> Mirror<N> {
    /// All the collections, once each is listed and one has changed since the last call.
    pub async fn next(&mut self) -> [Vec<Value>; N] {
        loop {
            let _ = self.receiver.changed().await;
            let all = self.receiver.borrow_and_update().clone();
            if all.iter().all(Option::is_some) {
                return all.map(Option::unwrap_or_default);
            }
        }
    }

    /// Makes [`Self::next`] return at once, to retry work that failed.
    pub async fn retry(&mut self, error: anyhow::Error) {
        super::process::log(super::process::JOURNAL, &format!("retrying: {error:#}"));
        tokio::time::sleep(TICK * 3).await;
        self.receiver.mark_changed();
    }
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub fn internal_ips(node: &Value) -> impl Iterator<Item = &str> {
    items(&node["status"]["addresses"]).iter().filter(|it| it["type"] == "InternalIP").map(|it| text(&it["address"]))
}

/// The ready endpoints of a Service, each with its slice.
pub fn ready_endpoints<'a>(service: &'a Value, slices: &'a [Value]) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    let of_service = move |slice: &&Value| {
        slice["metadata"]["namespace"] == service["metadata"]["namespace"]
            && slice["metadata"]["labels"]["kubernetes.io/service-name"] == name(service)
    };
    let endpoints =
        slices.iter().filter(of_service).flat_map(|slice| items(&slice["endpoints"]).iter().map(move |it| (slice, it)));
    endpoints.filter(|(_, endpoint)| endpoint["conditions"]["ready"] != false)
}
