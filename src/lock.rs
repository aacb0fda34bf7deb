//! A lock file: the digest of every image, manifest and chart of a lab.

use crate::{
    digest::Digest,
    error::{Context, Error, ErrorKind, Result},
    image::Image,
    yaml,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const API_VERSION: &str = "kindlab/v1";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Lock {
    api_version: String,
    kind: String,
    /// An image that was built here has no digest.
    pub images: BTreeMap<Image, Option<Digest>>,
    /// Manifests by URL, and charts by reference.
    pub downloads: BTreeMap<String, Pin>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub digest: Digest,
    /// The version that a chart's reference came to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl Lock {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let read = || {
            let document = yaml::values(name, text)?.into_iter().rfind(|it| !it.is_null()).unwrap_or_default();
            match document["apiVersion"] == API_VERSION && document["kind"] == "Lock" {
                true => serde_json::from_value(document).map_err(Error::from_source),
                false => None.context("it is not one of kindlab's lock files"),
            }
        };
        let refuse =
            |error: Error| error.within(format!("cannot use `{name}`")).hint("remove it, and run `kindlab lock`");
        read().map_err(|error| refuse(error).of_kind(ErrorKind::Input))
    }

    pub fn to_yaml(&self) -> String {
        let whole = Self { api_version: API_VERSION.into(), kind: "Lock".into(), ..self.clone() };
        format!("# Written by `kindlab lock`.\n{}", yaml::to_string(&serde_json::json!(whole)))
    }

    pub fn image(&self, image: &Image) -> Result<Option<&Digest>> {
        self.images.get(image).map(Option::as_ref).ok_or_else(|| lacks(&image.to_string()))
    }

    pub fn download(&self, key: &str) -> Result<&Pin> {
        self.downloads.get(key).ok_or_else(|| lacks(key))
    }
}

fn lacks(what: &str) -> Error {
    Error::input(format!("the lock file does not have `{what}`")).hint("run `kindlab lock` again")
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_lock_reads_back_however_it_is_saved(key in "[ -~]{1,20}", version in proptest::option::of("[0-9.]{1,5}")) {
            let downloads = [(key.clone(), Pin { digest: Digest::of(key.as_bytes()), version })].into();
            let lock = Lock { downloads, images: [(Image::pinned("app:1.10"), None)].into(), ..Lock::default() };
            let read = Lock::parse("f", &format!("---\n{}---\n", lock.to_yaml()).replace('\n', "\r\n")).unwrap();
            prop_assert_eq!((read.images, read.downloads), (lock.images, lock.downloads));
        }
    }
}
