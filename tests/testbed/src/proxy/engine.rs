//! The real engine, as the proxy talks to it.

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use std::path::PathBuf;

pub type Body = BoxBody<Bytes, hyper::Error>;

pub fn body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed()
}

pub struct Engine(pub PathBuf);

impl Engine {
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>> {
        let socket = tokio::net::UnixStream::connect(&self.0).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender.send_request(request).await?)
    }

    /// The object at `path`, if the engine has it.
    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        let response = self.send(Request::get(path).header("host", "engine").body(body(""))?).await?;
        if !response.status().is_success() {
            return Ok(None);
        }
        Ok(Some(serde_json::from_slice(&response.collect().await?.to_bytes())?))
    }
}
