//! The kubelet's credentials: those it finds, or new ones by TLS bootstrap.

use super::{
    api::{Api, name},
    until,
};
use crate::text;
use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use serde_json::{Value, json};
use std::path::Path;

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const BOOTSTRAP: &str = "/etc/kubernetes/bootstrap-kubelet.conf";
const CURRENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

pub fn check() -> Result<()> {
    ensure!(
        Path::new(KUBECONFIG).exists() || Path::new(BOOTSTRAP).exists(),
        "neither {KUBECONFIG} nor {BOOTSTRAP} exists"
    );
    // The real kubelet could never rotate its certificate otherwise.
    ensure!(!Path::new(CURRENT).exists() || Path::new(CURRENT).is_symlink(), "expected {CURRENT} to be a symlink");
    Ok(())
}

pub async fn connect(node: &str) -> Result<Api> {
    if !Path::new(KUBECONFIG).exists() {
        bootstrap(node).await?;
    }
    Api::from_file(KUBECONFIG).await
}

async fn bootstrap(node: &str) -> Result<()> {
    let api = Api::from_file(BOOTSTRAP).await?;
    let key = rcgen::KeyPair::generate()?;
    let mut subject = rcgen::CertificateParams::default();
    subject.distinguished_name.push(rcgen::DnType::CommonName, format!("system:node:{node}"));
    subject.distinguished_name.push(rcgen::DnType::OrganizationName, "system:nodes");
    let request = json!({"metadata": {"generateName": "csr-"}, "spec": {
        "request": BASE64_STANDARD.encode(subject.serialize_request(&key)?.pem()?),
        "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
        "usages": ["digital signature", "client auth"],
    }});
    let created = until("request a certificate", || api.call("POST", REQUESTS, &request)).await;
    let mut requests = api.follow([&format!("{REQUESTS}?fieldSelector=metadata.name%3D{}&", name(&created))]);
    let certificate = loop {
        if let Some(issued) = requests.next().await[0].first().and_then(|it| it["status"].get("certificate")) {
            break BASE64_STANDARD.decode(text(issued))?;
        }
    };
    let pair = Path::new(CURRENT).with_file_name("kubelet-client-issued.pem");
    std::fs::create_dir_all(pair.parent().context("no directory")?)?;
    std::fs::write(&pair, [certificate, key.serialize_pem().into()].concat())?;
    std::os::unix::fs::symlink(pair, CURRENT)?;
    let mut kubeconfig: Value = serde_yaml::from_str(&std::fs::read_to_string(BOOTSTRAP)?)?;
    kubeconfig["users"][0]["user"] = json!({"client-certificate": CURRENT, "client-key": CURRENT});
    Ok(std::fs::write(KUBECONFIG, kubeconfig.to_string())?)
}
