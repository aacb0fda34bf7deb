//! Keys and certificates, made in this process so that kubeadm finds them there.

use crate::error::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rsa::{
    RsaPrivateKey,
    pkcs1::DecodeRsaPrivateKey,
    pkcs8::{EncodePrivateKey, EncodePublicKey, LineEnding},
};
use time::{Duration, OffsetDateTime};

pub use ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};

/// A certificate, or for a service account the public key, and its private key. Both are PEM.
#[derive(Clone)]
pub struct Pair {
    pub public: String,
    pub key: String,
}

pub struct Authority {
    pub pair: Pair,
    issuer: Issuer<'static, KeyPair>,
}

#[derive(Default)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub group: Option<&'a str>,
    pub hosts: Vec<String>,
    pub usages: &'a [ExtendedKeyUsagePurpose],
    /// The size of an RSA key. ECDSA P-256, which takes no time to make, by default.
    pub rsa_bits: Option<usize>,
}

impl Pair {
    pub fn public_and_key(&self) -> [&str; 2] {
        [&self.public, &self.key]
    }
}

impl Subject<'_> {
    fn prepare(&self, years: i64) -> Result<(CertificateParams, KeyPair)> {
        let mut params = CertificateParams::new(self.hosts.clone())
            .with_context(|| format!("cannot make a certificate for `{}`", self.name))?;
        params.distinguished_name = Default::default();
        self.group.inspect(|group| params.distinguished_name.push(DnType::OrganizationName, *group));
        params.distinguished_name.push(DnType::CommonName, self.name);
        // An engine in a virtual machine can run behind this machine's clock.
        params.not_before = OffsetDateTime::now_utc() - Duration::days(1);
        params.not_after = OffsetDateTime::now_utc() + Duration::days(365 * years);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.key_usages.extend(self.rsa_bits.map(|_| KeyUsagePurpose::KeyEncipherment));
        params.extended_key_usages = self.usages.to_vec();
        let key = match self.rsa_bits {
            Some(bits) => KeyPair::from_pem(&rsa_pair(bits)?.key),
            None => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256),
        };
        Ok((params, key.context("cannot make a key")?))
    }

    /// A certificate that is its own authority, good for ten years.
    pub fn self_signed(&self) -> Result<Pair> {
        let (mut params, key) = self.prepare(10)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Ok(Pair {
            public: params.self_signed(&key).context("cannot sign a certificate")?.pem(),
            key: key.serialize_pem(),
        })
    }
}

impl Authority {
    pub fn open(pair: Pair) -> Result<Self> {
        // openssl and kubeadm write RSA keys as PKCS #1, which ring does not read.
        let converted =
            RsaPrivateKey::from_pkcs1_pem(&pair.key).ok().and_then(|it| it.to_pkcs8_pem(LineEnding::LF).ok());
        let key = KeyPair::from_pem(converted.as_deref().unwrap_or(&pair.key))
            .context("cannot read the authority's key, which must be RSA or PKCS #8")?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_pem(&pair.public, key).context("cannot read the authority's certificate")?,
            pair,
        })
    }

    /// Good for a year, like kubeadm's.
    pub fn issue(&self, subject: &Subject) -> Result<Pair> {
        let (mut params, key) = subject.prepare(1)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        Ok(Pair {
            public: params.signed_by(&key, &self.issuer).context("cannot sign a certificate")?.pem(),
            key: key.serialize_pem(),
        })
    }
}

pub fn rsa_pair(bits: usize) -> Result<Pair> {
    let key = RsaPrivateKey::new(&mut rand::thread_rng(), bits).context("cannot make an RSA key")?;
    Ok(Pair {
        public: key.to_public_key().to_public_key_pem(LineEnding::LF).context("cannot encode a key")?,
        key: key.to_pkcs8_pem(LineEnding::LF).context("cannot encode a key")?.to_string(),
    })
}
