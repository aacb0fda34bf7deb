//! The admission webhooks, served with the certificate in their Secret. They admit everything.

use crate::node::{https, pod::Pod};
use crate::{items, text};
use anyhow::{Context, Result};
use base64::prelude::*;
use serde_json::{Value, json};
use std::convert::Infallible;

pub struct Webhook {
    configuration: &'static str,
    service: &'static str,
    secret: &'static str,
    port: u16,
}

pub const METALLB: Webhook = Webhook {
    configuration: "metallb-webhook-configuration",
    service: "metallb-webhook-service",
    secret: "metallb-webhook-cert",
    port: 9443,
};
pub const FRR_K8S: Webhook = Webhook {
    configuration: "frr-k8s-validating-webhook-configuration",
    service: "frr-k8s-webhook-service",
    secret: "frr-k8s-webhook-server-cert",
    port: 19443,
};

pub async fn serve(pod: &Pod, webhook: &Webhook) -> Result<Infallible> {
    let (certificate, key) = if pod.has_argument("--disable-cert-rotation") {
        let secret = pod.read("secret", webhook.secret).await?;
        let file = |name: &str| {
            anyhow::Ok(
                BASE64_STANDARD
                    .decode(secret["data"][name].as_str().with_context(|| format!("{name}: no such file"))?)?,
            )
        };
        (file("tls.crt")?, file("tls.key")?)
    } else {
        rotate(pod, webhook).await?
    };
    let listener = tokio::net::TcpListener::bind((pod.addresses[0].as_str(), webhook.port)).await?;
    let tls = https::tls(&certificate, &key)?;
    pod.ready().await;
    https::serve(listener, Some(tls), admit).await
}

async fn rotate(pod: &Pod, webhook: &Webhook) -> Result<(Vec<u8>, Vec<u8>)> {
    let made = rcgen::generate_simple_self_signed([format!("{}.metallb-system.svc", webhook.service)])?;
    let (api, certificate) = (pod.api().await?, made.cert.pem());
    let path =
        format!("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{}", webhook.configuration);
    let mut configuration = crate::node::until("read a webhook", || api.get(&path)).await;
    for index in 0..items(&configuration["webhooks"]).len() {
        configuration["webhooks"][index]["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(&certificate).into();
    }
    api.call("PUT", &path, &configuration).await?;
    Ok((certificate.into(), made.signing_key.serialize_pem().into()))
}

fn admit(_: &str, review: &[u8]) -> String {
    let review: Value = serde_json::from_slice(review).unwrap_or_default();
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": text(&review["request"]["uid"]), "allowed": true}}).to_string()
}
