//! Requests to an API server, and which of its refusals are worth a second try.

use super::discovery::Discovered;
use crate::{
    error::{Context, Error, ErrorKind, Result},
    json::Json,
};
use http::{Method, StatusCode};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use std::{sync::Arc, time::Duration};

/// Longer than the API server's own limit on a chain of webhooks.
const CALL_LIMIT: Duration = Duration::from_secs(35);

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    pub(super) discovered: Arc<Discovered>,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Api {
    /// Without a context, the kubeconfig's current one.
    pub async fn connect(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Self> {
        crate::tls::install_crypto();
        if let Some(wanted) = context.filter(|wanted| !kubeconfig.contexts.iter().any(|it| it.name == *wanted)) {
            let hint = crate::error::suggest(wanted, kubeconfig.contexts.iter().map(|it| &it.name));
            return Err(Error::input(format!("the kubeconfig has no context named `{wanted}`")).hint(hint));
        }
        let options = KubeConfigOptions { context: context.map(String::from), ..Default::default() };
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.context("cannot use the kubeconfig")?;
        // kube would send even loopback through HTTPS_PROXY, and retry for minutes without telling.
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback()) {
            config.proxy_url = None;
        }
        config.default_retry = false;
        Ok(Self {
            client: config.try_into().context("cannot make a client for the cluster")?,
            discovered: Arc::default(),
        })
    }

    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<Reply> {
        tracing::debug!(%method, path, "API request");
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", content_type).body(body.into());
        let exchange = async {
            let response = self.client.send(request.context("cannot build a request")?).await.map_err(unreachable)?;
            Ok(Reply {
                status: response.status(),
                body: response.into_body().collect_bytes().await.map_err(unreachable)?.into(),
            })
        };
        tokio::time::timeout(CALL_LIMIT, exchange)
            .await
            .unwrap_or_else(|_| Err(Error::transient("the API server did not answer")))
    }

    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Reply> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        self.send(method, path, content_type, if body.is_null() { Vec::new() } else { body.to_string().into() }).await
    }

    /// Why the API server is not ready, if it is not, by all its checks but those `excluded`.
    pub async fn readiness(&self, excluded: &[&str]) -> Option<String> {
        match self
            .call(
                Method::GET,
                &format!("/readyz?{}", itertools::join(excluded.iter().map(|it| format!("exclude={it}")), "&")),
                &Value::Null,
            )
            .await
        {
            Ok(reply) if reply.status.is_success() => None,
            Ok(reply) => Some(
                String::from_utf8_lossy(&reply.body)
                    .lines()
                    .find(|it| it.starts_with("[-]"))
                    .map_or(reply.status.to_string(), String::from),
            ),
            Err(error) => Some(error.to_string()),
        }
    }

    /// None if it does not exist.
    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        self.call(Method::GET, path, &Value::Null).await?.unless(StatusCode::NOT_FOUND)
    }

    /// Says whether the object is new.
    pub async fn create(&self, collection: &str, object: &Value) -> Result<bool> {
        Ok(self.call(Method::POST, collection, object).await?.unless(StatusCode::CONFLICT)?.is_some())
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Value> {
        self.call(Method::PATCH, path, patch).await?.json()
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        let options = serde_json::json!({"propagationPolicy": "Background"});
        self.call(Method::DELETE, path, &options).await?.unless(StatusCode::NOT_FOUND).map(drop)
    }

    /// All pages of a collection. `query` holds selectors, not yet escaped.
    pub async fn list(&self, collection: &str, query: &[(&str, &str)]) -> Result<Vec<Value>> {
        let (mut objects, mut token) = (Vec::new(), String::new());
        loop {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(query)
                .extend_pairs([("limit", "500"), ("continue", &token)])
                .finish();
            let mut page = self.get(&format!("{collection}?{query}")).await?.unwrap_or_default();
            token = page["metadata"]["continue"].text().into();
            objects.extend(page["items"].items_mut().iter_mut().map(Value::take));
            if token.is_empty() {
                return Ok(objects);
            }
        }
    }
}

impl Reply {
    pub fn json(self) -> Result<Value> {
        let parsed = serde_json::from_slice::<Value>(&self.body);
        if self.status.is_success() {
            return parsed.context("the API server's answer is not JSON");
        }
        let message = parsed.ok().and_then(|it| it["message"].as_str().map(String::from));
        Err(refusal(
            self.status.as_u16(),
            message.unwrap_or_else(|| format!("{}: {}", self.status, String::from_utf8_lossy(&self.body).trim())),
        ))
    }

    pub fn unless(self, status: StatusCode) -> Result<Option<Value>> {
        if self.status == status { Ok(None) } else { self.json().map(Some) }
    }
}

pub(super) fn refusal(code: u16, message: String) -> Error {
    let mentions = |texts: &[&str]| texts.iter().any(|it| message.contains(it));
    let passes = match code {
        // A webhook's refusal can carry any code.
        _ if mentions(&["denied the request"]) => false,
        408 | 409 | 410 | 429 | 502..=504 => true,
        // Server-side apply answers 500 for a field that the schema lacks.
        500 => {
            !mentions(&["typed patch object", "typed live object", "failed to convert", "too large", "larger than max"])
        }
        // A new namespace gets its service account a moment later.
        403 => mentions(&["serviceaccount \"default\" not found", "not yet ready to handle request"]),
        405 => mentions(&["custom resource definition is terminating"]),
        _ => false,
    };
    if passes { Error::transient(message) } else { Error::failed(message) }
}

pub(super) fn unreachable(error: kube::Error) -> Error {
    if let kube::Error::Api(status) = error {
        return refusal(status.code, status.message);
    }
    let is_credentials = matches!(error, kube::Error::Auth(_));
    let error = Error::from_source(error);
    let kind = if is_credentials || error.to_string().contains("certificate") {
        ErrorKind::Failed
    } else {
        ErrorKind::Transient
    };
    Error::failed(error.chain().last().cloned().unwrap_or_default()).within("cannot reach the API server").of_kind(kind)
}
