//! Whether admission webhooks answer. Neither their configuration nor their pods' readiness proves it.

use super::{
    Api,
    apply::calls_a_pod,
    targets::Target,
    vigil::{Finding, Vigil},
};
use crate::{
    error::{Context, Error, Result},
    json::Json,
    object::Object,
    readiness::Verdict,
};
use http::{Method, StatusCode};
use itertools::Itertools;
use serde_json::Value;
use std::time::Duration;

fn hooks(objects: &[Object]) -> impl Iterator<Item = &Value> {
    objects.iter().filter(|it| calls_a_pod(it)).flat_map(|it| it.value["webhooks"].items())
}

/// Splits off the custom resources that a webhook among the same objects judges.
pub fn split_guarded(objects: Vec<Object>) -> (Vec<Object>, Vec<Object>) {
    let groups = hooks(&objects)
        .flat_map(|it| it["rules"].items())
        .flat_map(|it| it["apiGroups"].items())
        .map(Json::plain)
        .collect_vec();
    objects.into_iter().partition(|it| {
        let group = it.id().kind.group;
        !(groups.contains(&group) && group.contains('.') && !group.ends_with(".k8s.io"))
    })
}

impl Api {
    /// Waits until the API server gets an HTTP answer from the Service of each webhook among `objects`.
    pub async fn webhooks_listen(&self, objects: &[Object], vigil: &Vigil) -> Result<()> {
        let services = hooks(objects).filter_map(|it| it["clientConfig"].get("service"));
        let services = services
            .map(|it| (it["namespace"].text(), it["name"].text(), it["port"].as_i64().unwrap_or(443)))
            .unique()
            .collect_vec();
        self.gate(&services.iter().map(|(namespace, name, _)| Target::endpoints(namespace, name)).collect_vec(), vigil)
            .await?;
        for (namespace, name, port) in services {
            let check = || async {
                let reply = self
                    .call(
                        Method::GET,
                        &format!("/api/v1/namespaces/{namespace}/services/https:{name}:{port}/proxy/"),
                        &Value::Null,
                    )
                    .await?;
                let verdict = Verdict::when(reply.status != StatusCode::SERVICE_UNAVAILABLE, || {
                    reply.json().err().map(|it| it.to_string()).unwrap_or_default()
                });
                Ok(vec![Finding::about(format!("the webhook behind Service/{namespace}/{name}"), verdict)])
            };
            vigil.poll(Duration::from_millis(500), check).await?;
        }
        Ok(())
    }

    /// Waits until a dry run of an object that a webhook judges is admitted.
    pub async fn webhook_admits(&self, object: &Object, vigil: &Vigil) -> Result<()> {
        let limit = std::sync::Mutex::new(Duration::from_millis(200));
        let attempt = || async {
            let resource = self.resource(object.api_version(), object.kind()).await?;
            let resource =
                resource.ok_or_else(|| Error::transient(format!("kind `{}` is not served", object.kind())))?;
            let path = format!(
                "{}?fieldManager=kindlab&force=true&dryRun=All",
                resource.path(object.id().namespace.as_deref(), object.name())
            );
            // A call made a moment before kube-proxy has its rule hangs for seconds, where the next would be answered.
            let limit = {
                let mut limit = limit.lock().expect("never poisoned");
                *limit = if vigil.is_patient() {
                    (*limit * 5 / 4).min(Duration::from_secs(15))
                } else {
                    Duration::from_secs(15)
                };
                *limit
            };
            let call = self.send(Method::PATCH, &path, "application/apply-patch+yaml", object.value.to_string().into());
            tokio::time::timeout(limit, call)
                .await
                .map_err(|_| Error::transient("the webhook does not answer"))??
                .json()
        };
        vigil.retry(attempt).await.map(drop).with_context(|| format!("the webhook does not admit {}", object.id()))
    }
}
