//! The lab file's scalar types. Each is checked as it is read, and puts a hint after `; ` in its error.

use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use std::{borrow::Cow, fmt, marker::PhantomData, net::IpAddr, ops::Deref, str::FromStr};

/// Parses inside the visitor, so that an error is laid at this value and not at its parent.
pub(crate) fn parsed<'de, T: FromStr<Err: fmt::Display>, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    struct Text<T>(PhantomData<T>);
    impl<T: FromStr<Err: fmt::Display>> de::Visitor<'_> for Text<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("text")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }
    deserializer.deserialize_str(Text(PhantomData))
}

/// Gives a type with `FromStr` and `Display` its place in YAML, JSON and the schema.
macro_rules! as_text {
    ($type:ty, $($schema:tt)*) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::lab::scalars::parsed(deserializer)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($($schema)*)
            }
        }
    };
}
pub(crate) use as_text;

/// The name of a lab or of something in it. It is safe as a file name, a host name and a word in `frr.conf`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);
as_text!(Name, {"type": "string", "pattern": "^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$", "maxLength": 63});

impl Name {
    /// A name that kindlab made up from valid parts. Its length is for the caller to check.
    pub(crate) fn derived(name: impl Into<String>) -> Self {
        Self(name.into())
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_label = |label: &str| {
            !label.is_empty()
                && !label.starts_with('-')
                && !label.ends_with('-')
                && label.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        match text.len() <= 63 && text.split('.').all(is_label) {
            true => Ok(Self(text.into())),
            false => Err(format!(
                "`{text}` is not a valid name; use up to 63 lower-case letters and digits, with `-` or `.` between them"
            )),
        }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Within<const MIN: i64, const MAX: i64>(pub i64);

pub type Asn = Within<1, 4_294_967_295>;

impl<'de, const MIN: i64, const MAX: i64> Deserialize<'de> for Within<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_i64(Self(MIN))
    }
}

impl<const MIN: i64, const MAX: i64> de::Visitor<'_> for Within<MIN, MAX> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a whole number from {MIN} to {MAX}")
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self, E> {
        match (MIN..=MAX).contains(&number) {
            true => Ok(Self(number)),
            false => Err(E::custom(format!("{number} is out of range; write a whole number from {MIN} to {MAX}"))),
        }
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        self.visit_i64(number.try_into().unwrap_or(i64::MAX))
    }
}

impl<const MIN: i64, const MAX: i64> fmt::Display for Within<MIN, MAX> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<const MIN: i64, const MAX: i64> JsonSchema for Within<MIN, MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("From{MIN}To{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }
}

/// A length of time such as `90s` or `1m30s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub std::time::Duration);
as_text!(Span, {"type": "string", "pattern": "^([0-9.]+ ?[a-z]+ ?)+$"});

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = humantime::parse_duration(text).ok().filter(|it| it.as_secs() <= 7 * 86_400);
        span.map(Self)
            .ok_or_else(|| format!("`{text}` is not a duration of up to a week; write one like `500ms`, `30s` or `5m`"))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}s", self.0.as_secs_f64())
    }
}

/// A subnet with no host bits set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Subnet(pub IpNet);
as_text!(Subnet, {"type": "string", "pattern": "^[0-9a-fA-F:.]+/[0-9]+$"});

impl FromStr for Subnet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<IpNet>() {
            Ok(subnet) if subnet == subnet.trunc() => Ok(Self(subnet)),
            Ok(subnet) => Err(format!("`{text}` has host bits set; did you mean `{}`?", subnet.trunc())),
            Err(_) => Err(format!("`{text}` is not a subnet; write one like `10.10.0.0/16`")),
        }
    }
}

impl fmt::Display for Subnet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Subnets joined by commas, as kind writes a dual-stack range.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Subnets(pub Vec<IpNet>);
as_text!(Subnets, {"type": "string", "pattern": "^[0-9a-fA-F:./, ]*$"});

impl FromStr for Subnets {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // kind lets host bits pass here, so they are cleared, not refused.
        let one =
            |it: &str| it.trim().parse::<IpNet>().map(|it| it.trunc()).or_else(|_| it.parse::<Subnet>().map(|it| it.0));
        text.split(',').filter(|it| !it.is_empty()).map(one).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Subnets {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&itertools::join(&self.0, ","))
    }
}

/// Addresses from `first` to `last`: a subnet, or `first-last`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AddressRange {
    pub first: IpAddr,
    pub last: IpAddr,
}
as_text!(AddressRange, {"type": "string", "pattern": "^[0-9a-fA-F:.]+(/[0-9]+| *- *[0-9a-fA-F:.]+)$"});

impl AddressRange {
    pub fn overlaps(self, other: impl Into<Self>) -> bool {
        let other = other.into();
        self.first <= other.last && other.first <= self.last
    }

    pub fn contains(self, other: impl Into<Self>) -> bool {
        let other = other.into();
        self.first <= other.first && other.last <= self.last
    }

    /// The fewest subnets that make up the range.
    pub fn subnets(self) -> Vec<IpNet> {
        match (self.first, self.last) {
            (IpAddr::V4(first), IpAddr::V4(last)) => ipnet::Ipv4Subnets::new(first, last, 0).map(IpNet::from).collect(),
            (IpAddr::V6(first), IpAddr::V6(last)) => ipnet::Ipv6Subnets::new(first, last, 0).map(IpNet::from).collect(),
            _ => Vec::new(),
        }
    }
}

impl From<IpNet> for AddressRange {
    fn from(subnet: IpNet) -> Self {
        Self { first: subnet.network(), last: subnet.broadcast() }
    }
}

impl From<IpAddr> for AddressRange {
    fn from(address: IpAddr) -> Self {
        Self { first: address, last: address }
    }
}

impl FromStr for AddressRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ends =
            text.split_once('-').map(|(first, last)| (first.trim().parse::<IpAddr>(), last.trim().parse::<IpAddr>()));
        match ends {
            None if text.parse::<IpAddr>().is_ok() => Err(format!("`{text}` is one address; write `{text}-{text}`")),
            None => text.parse::<Subnet>().map(|it| it.0.into()),
            Some((Ok(first), Ok(last))) if first.is_ipv4() == last.is_ipv4() && first <= last => {
                Ok(Self { first, last })
            }
            Some(_) => Err(format!("`{text}` is not a range; write two addresses of one family, the lower first")),
        }
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.subnets().as_slice() {
            [subnet] => subnet.fmt(f),
            _ => write!(f, "{}-{}", self.first, self.last),
        }
    }
}

/// A BGP password. It is one word of `frr.conf`, and no error repeats it.
#[derive(Clone, PartialEq, Eq)]
pub struct Password(String);
as_text!(Password, {"type": "string", "pattern": "^[!-~]{1,80}$"});

impl FromStr for Password {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (1..=80).contains(&text.len())
            && text.bytes().all(|it| it.is_ascii_graphic() && it != b'?')
            && !text.starts_with(['!', '#', '|'])
        {
            true => Ok(Self(text.into())),
            false => Err(
                "FRR cannot take this password; use 1 to 80 ASCII characters, no space or `?`, and no `!`, `#` or `|` first",
            ),
        }
    }
}

impl fmt::Display for Password {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("<password>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_range_reads_back_and_its_subnets_cover_it(first: u32, length in 0..70_000_u32) {
            let range = AddressRange { first: IpAddr::V4(first.into()), last: IpAddr::V4(first.saturating_add(length).into()) };
            prop_assert_eq!(range.to_string().parse(), Ok(range));
            let subnets = range.subnets();
            prop_assert_eq!((subnets[0].network(), subnets[subnets.len() - 1].broadcast()), (range.first, range.last));
            prop_assert_eq!(subnets.iter().map(|it| 1_u32 << (32 - it.prefix_len())).sum::<u32>(), first.saturating_add(length) - first + 1);
        }

        #[test]
        fn every_dns_name_is_a_name(text in "[a-z0-9](-?[a-z0-9]){0,8}(\\.[a-z0-9]{1,4})?") {
            prop_assert!(text.parse::<Name>().is_ok());
        }

        #[test]
        fn a_name_is_one_harmless_path_component(text in "[a-c./\\\\ \n-]{0,5}") {
            if let Ok(name) = text.parse::<Name>() {
                let components: Vec<_> = std::path::Path::new(&*name).components().collect();
                prop_assert!(matches!(components[..], [std::path::Component::Normal(_)]) && !name.contains([' ', '\n', '\\']));
            }
        }
    }
}
