//! The one crypto provider.

/// Every TLS client needs this first.
pub fn install_crypto() {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds without CMake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
