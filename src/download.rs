//! Manifests from the web.

use crate::{
    digest::{Digest, sha256},
    error::{Context, Error, ErrorKind, Result},
    object::Object,
    supply::Supply,
    yaml,
};
use std::{path::PathBuf, time::Duration};

#[derive(Debug, Clone)]
pub struct Download {
    pub url: String,
    pub sha256: Option<String>,
}

/// A URL without its credentials and query, which may be secret.
pub fn shown(url: &str) -> String {
    let plain =
        |it: url::Url| format!("{}://{}", it.scheme(), &it[url::Position::BeforeHost..url::Position::AfterPath]);
    url::Url::parse(url).map_or(url.into(), plain)
}

/// A URL as a lock file has it. That is committed, so what may be secret goes in only as a digest.
pub fn key(url: &str) -> String {
    match shown(url) {
        whole if whole.trim_end_matches('/') == url.trim_end_matches('/') => url.into(),
        part => format!("{part}#{}", &sha256(url)[..8]),
    }
}

impl Download {
    pub fn pinned(url: String, sha256: &str) -> Self {
        Self { url, sha256: Some(sha256.into()) }
    }

    pub async fn objects(&self, supply: &Supply) -> Result<Vec<Object>> {
        let (name, stated) = (shown(&self.url), self.sha256.as_deref().and_then(Digest::from_hex));
        let get = async |_| Ok((self.fetch().await?, None));
        let bytes =
            supply.file(&key(&self.url), stated, get).await.with_context(|| format!("cannot download `{name}`"))?;
        let parse = move || {
            yaml::objects(
                &name,
                &yaml::read_text(&bytes[..], yaml::MAX_BYTES).with_context(|| format!("cannot read `{name}`"))?,
            )
        };
        tokio::task::spawn_blocking(parse).await.context("cannot read a manifest")?
    }

    async fn fetch(&self) -> Result<Vec<u8>> {
        let url = reqwest::Url::parse(&self.url).context("the URL is not valid")?;
        if let Some(mirror) = std::env::var_os("KINDLAB_MIRROR").filter(|it| !it.is_empty()) {
            let path =
                PathBuf::from(mirror).join(url.host_str().unwrap_or_default()).join(url.path().trim_start_matches('/'));
            return std::fs::read(&path).with_context(|| format!("KINDLAB_MIRROR has no `{}`", path.display()));
        }
        crate::tls::install_crypto();
        let client = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(20))
            .build()
            .context("cannot make an HTTP client")?;
        let mut attempts = 0;
        loop {
            attempts += 1;
            match get(&client, url.clone()).await {
                Err(error) if error.is_transient() && attempts < 5 => {
                    tokio::time::sleep(Duration::from_millis(100) * attempts).await
                }
                result => return result.map_err(|error| error.of_kind(ErrorKind::Failed)),
            }
        }
    }
}

async fn get(client: &reqwest::Client, url: reqwest::Url) -> Result<Vec<u8>> {
    let failed = |error: reqwest::Error| Error::from_source(error.without_url());
    let mut response = client.get(url).send().await.and_then(reqwest::Response::error_for_status).map_err(failed)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        bytes.extend(chunk);
        if bytes.len() > yaml::MAX_BYTES {
            return Err(Error::failed(format!("it is larger than the limit of {} MiB", yaml::MAX_BYTES >> 20)));
        }
    }
    Ok(bytes)
}
