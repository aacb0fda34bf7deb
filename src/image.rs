//! Image references.

use crate::digest::Digest;
use std::{fmt, str::FromStr};

/// `[registry/]repository[:tag][@digest]`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Image {
    pub(crate) repository: String,
    pub(crate) tag: Option<String>,
    pub(crate) digest: Option<Digest>,
}

impl Image {
    /// One of kindlab's own pins.
    pub(crate) fn pinned(text: &str) -> Self {
        text.parse().expect("a valid pin")
    }

    pub(crate) fn registry(&self) -> &str {
        let host = self.repository.split_once('/').map(|(host, _)| host);
        host.filter(|it| it.contains(['.', ':']) || *it == "localhost").unwrap_or("docker.io")
    }

    pub(crate) fn tag_or_latest(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }

    /// The name under which containerd lists the image.
    pub(crate) fn full_name(&self) -> String {
        let registry = self.registry();
        let path = self.repository.strip_prefix(&format!("{registry}/")).unwrap_or(&self.repository);
        let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
        format!("{registry}/{library}{path}:{}", self.tag_or_latest())
    }
}

impl FromStr for Image {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let (repository, tag) = rest
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'))
            .map_or((rest, None), |(rest, tag)| (rest, Some(tag)));
        let is_word = |word: &str, extra: &str| {
            word.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_')
                && word.chars().all(|it| it.is_ascii_alphanumeric() || extra.contains(it))
        };
        let digest = digest.map(|it| Digest::try_from(it.to_owned())).transpose();
        match repository.split('/').all(|it| is_word(it, "._-:"))
            && tag.is_none_or(|it| is_word(it, "._-"))
            && digest.is_ok()
        {
            true => Ok(Self { repository: repository.into(), tag: tag.map(String::from), digest: digest? }),
            false => Err(format!("`{text}` is not an image reference; write one like `registry.example/app:1.2`")),
        }
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn names_are_spelt_as_containerd_spells_them() {
        for (short, full) in [
            ("busybox", "docker.io/library/busybox:latest"),
            ("docker.io/busybox:1", "docker.io/library/busybox:1"),
            ("kindest/node:v1", "docker.io/kindest/node:v1"),
            ("localhost:5000/a", "localhost:5000/a:latest"),
        ] {
            assert_eq!(Image::pinned(short).full_name(), full);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_well_formed_reference_is_taken(text in "([a-z]{1,3}(\\.io|:50)/)?[a-z]{1,3}(/[a-z]{1,3})?(:[a-zA-Z0-9][a-z0-9.-]{0,3})?(@sha256:[0-9a-f]{64})?") {
            prop_assert_eq!(text.parse::<Image>().map(|it| it.to_string()), Ok(text));
        }

        #[test]
        fn a_reference_reads_back_and_stays_inside_a_url_path(text in "[a-b0-1/:.@?& -]{0,9}") {
            if let Ok(image) = text.parse::<Image>() {
                prop_assert!(!text.contains(['?', '&', ' ']) && !text.contains("/..") && !text.starts_with('-'));
                prop_assert_eq!(image.to_string(), text);
            }
        }
    }
}
