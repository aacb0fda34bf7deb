//! The transport protocol of a published port.

use std::{fmt, str::FromStr};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known =
            [Self::Tcp, Self::Udp, Self::Sctp].into_iter().find(|it| text.eq_ignore_ascii_case(&it.to_string()));
        known.ok_or_else(|| format!("`{text}` is not a protocol; choose from `TCP`, `UDP`, `SCTP`"))
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["tcp", "udp", "sctp"][*self as usize])
    }
}
