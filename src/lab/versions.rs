//! Every version that can be chosen by number, with its pin. The first of each table is the default.

use super::scalars::as_text;
use crate::image::Image;
use std::{fmt, str::FromStr};

/// A Kubernetes minor version: the 34 of 1.34.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Minor(pub u32);
as_text!(Minor, {"type": ["string", "number"]});

/// The oldest whose kubeadm has the phases and the `super-admin.conf` that the boot path uses.
pub const OLDEST_KUBERNETES: Minor = Minor(29);

const NODE_IMAGES: [&str; 7] = [
    "kindest/node:v1.37.0@sha256:a1ed56cfb0e7b93589bdf97c8cd566405a265939e3620fc4f5de89adff580ae5",
    "kindest/node:v1.36.4@sha256:099e049362a1526b2db71494e1947aae99bd16290d7c895f2b7ea312e3cbfaed",
    "kindest/node:v1.35.8@sha256:07b2536e30b803ed61d1677a79df6115f798ce64c80f9e22f6ed45afd09323c0",
    "kindest/node:v1.34.11@sha256:44e222ee2132dab25ff87301682f89eb82c7880ea3a1bf543bfe9708fd08d67d",
    "kindest/node:v1.33.12@sha256:3f5c8443c620245e4d355cfe09e96a91ead32ceaa569d3f1ca9edf0cb2fe2ff4",
    "kindest/node:v1.32.11@sha256:5fc52d52a7b9574015299724bd68f183702956aa4a2116ae75a63cb574b35af8",
    "kindest/node:v1.31.14@sha256:6f86cf509dbb42767b6e79debc3f2c32e4ee01386f0489b3b2be24b0a55aac2b",
];

pub const ROUTER_IMAGE: &str = "quay.io/frrouting/frr:10.5.3";
pub const BALANCER_IMAGE: &str = "docker.io/kindest/haproxy:v20251211-v0.29.0-alpha-100-g82a92c5d";
pub const CAPTURE_IMAGE: &str =
    "nicolaka/netshoot:v0.14@sha256:7f08c4aff13ff61a35d30e30c5c1ea8396eac6ab4ce19fd02d5a4b3b5d0d09a2";
pub const REGISTRY_IMAGE: &str = "registry:2.8.3";

/// An add-on's version, and the SHA-256 of each of its two manifests.
pub type Release = (&'static str, [&'static str; 2]);

/// `calico.yaml`, then `calico-vxlan.yaml`.
pub const CALICO: [Release; 2] = [
    (
        "3.32.1",
        [
            "a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744",
            "c2ab4f9a4ecde01d66e6f040d6745cd7f174d5ded573164c809ffb9f40a9d566",
        ],
    ),
    (
        "3.31.7",
        [
            "d6d8a489a4ed8e5b8efd8b339047b496ca657b55ee2e3618e791507b0a853e8d",
            "324475bc90d0fc6b432092b91a011190fdaed47823fcc936762ea58507c6a5a3",
        ],
    ),
];

/// `metallb-native.yaml`, then `metallb-frr-k8s.yaml`.
pub const METALLB: [Release; 2] = [
    (
        "0.16.1",
        [
            "bf25feebb7582ca7df845efd52ffbc2960d6cbf4cfc972f47fded9f788b67f0b",
            "19313e5031714cc1489b3b0ed0ae6e58be0e92538b4a5ed9c529c847ef2bac62",
        ],
    ),
    (
        "0.15.3",
        [
            "84b4e102f2b65f5d69085f5816c29362b74641873d8ac3de996e5f86a8219176",
            "eabbcb0f119c6d6e466a663f2bf48623de7f8db85637181c1db3046ac30aeebc",
        ],
    ),
];

/// The release that `0.16`, `v0.16.1` or no number at all means.
pub fn release(table: &[Release], number: Option<&str>) -> Option<Release> {
    let matches = |version: &str| {
        number.is_none_or(|it| format!("{version}.").starts_with(&format!("{}.", it.trim_start_matches('v'))))
    };
    table.iter().copied().find(|(version, _)| matches(version))
}

pub fn node_images() -> impl Iterator<Item = Image> {
    NODE_IMAGES.into_iter().map(Image::pinned)
}

pub fn node_image(version: Option<Minor>) -> Option<Image> {
    node_images().find(|image| version.is_none() || Minor::of(image) == version)
}

impl Minor {
    /// The version that a node image's tag claims, if it claims one.
    pub fn of(image: &Image) -> Option<Self> {
        image.tag.as_deref().filter(|it| it.starts_with("v1."))?.parse().ok()
    }
}

impl FromStr for Minor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let minor = text
            .trim()
            .trim_start_matches('v')
            .strip_prefix("1.")
            .and_then(|rest| rest.split(['.', '-', '+']).next()?.parse().ok());
        minor.map(Self).ok_or_else(|| format!("`{text}` is not a Kubernetes version; write one like `1.36`"))
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}
