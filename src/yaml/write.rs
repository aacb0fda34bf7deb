//! Writes YAML that Kubernetes reads back unchanged.
//!
//! serde_yaml follows YAML 1.2 and leaves `no` or `1_000` bare; Kubernetes follows 1.1 and reads a boolean or a number.

use regex::{Captures, Regex};
use serde_json::Value;
use std::sync::LazyLock;

static RISKY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?i-u:y|n|yes|no|on|off|true|false|null|<<|=|[-+.]*(inf|nan)|[0-9+.-][0-9a-f+._:xo-]*)$")
        .expect("a valid pattern")
});

pub fn to_string(value: &Value) -> String {
    // No text can hold a digest of itself.
    let token = format!("q{}x", &crate::digest::sha256(value.to_string())[..24]);
    let mut originals = Vec::new();
    let guarded = guard(value, &mut |text| {
        if !RISKY.is_match(text) || text.parse::<std::net::Ipv4Addr>().is_ok() {
            return text.to_owned();
        }
        originals.push(text.to_owned());
        format!("{token}{}", originals.len() - 1)
    });
    let written = serde_yaml::to_string(&guarded).expect("JSON is always YAML");
    let mut pieces = written.split(&token);
    let first = pieces.next().unwrap_or_default().to_owned();
    static INDEX: LazyLock<Regex> = LazyLock::new(|| Regex::new("^[0-9]+").expect("a valid pattern"));
    pieces.fold(first, |text, piece| {
        text + &INDEX.replace(piece, |index: &Captures| {
            format!("\"{}\"", originals[index[0].parse::<usize>().expect("an index")])
        })
    })
}

pub fn to_stream<'a>(documents: impl IntoIterator<Item = &'a Value>) -> String {
    itertools::join(documents.into_iter().map(to_string), "---\n")
}

fn guard(value: &Value, replace: &mut impl FnMut(&str) -> String) -> Value {
    match value {
        Value::String(text) => replace(text).into(),
        Value::Array(elements) => elements.iter().map(|it| guard(it, replace)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, it)| (replace(key), guard(it, replace))).collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_survives_as_key_and_value(text in "(?i:yes|no|on|off|y|n|true|null|~|<<|=)|[0-9+.-][0-9a-fA-F_:xXoO.]{0,5}|[ -~\n]{0,12}") {
            let value = serde_json::json!({&text: [text]});
            prop_assert_eq!(crate::yaml::values("f", &super::to_string(&value)).unwrap(), [value]);
        }
    }
}
