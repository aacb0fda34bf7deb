//! A small HTTP server, for the kubelet's endpoints and the webhooks.

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::{convert::Infallible, sync::Arc};
use tokio::net::TcpListener;

/// Takes a request's path with its query, and its body.
pub type Handler = fn(&str, &[u8]) -> String;

pub fn tls(certificate: &[u8], key: &[u8]) -> Result<tokio_rustls::TlsAcceptor> {
    let provider = rustls::crypto::CryptoProvider::get_default().context("no crypto provider")?.clone();
    let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<_, _>>()?;
    Ok(Arc::new(
        rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key)?)?,
    )
    .into())
}

pub async fn serve(
    listener: TcpListener,
    tls: Option<tokio_rustls::TlsAcceptor>,
    handler: Handler,
) -> Result<Infallible> {
    let service = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| async move {
        let target = request.uri().to_string();
        let answer = handler(&target, &request.collect().await?.to_bytes());
        anyhow::Ok(
            http::Response::builder()
                .header("content-type", "application/json")
                .body(Full::new(Bytes::from(answer)))?,
        )
    });
    loop {
        let (socket, tls) = (listener.accept().await?.0, tls.clone());
        socket.set_nodelay(true)?;
        tokio::spawn(async move {
            let server = hyper::server::conn::http1::Builder::new();
            match tls {
                Some(tls) => server.serve_connection(TokioIo::new(tls.accept(socket).await?), service).await?,
                None => server.serve_connection(TokioIo::new(socket), service).await?,
            }
            anyhow::Ok(())
        });
    }
}
