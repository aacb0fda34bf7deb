//! Fills in `${{ name }}`.
//!
//! It works on values that are already parsed, in one pass, so what is filled in never becomes syntax.

use crate::{
    error::{Error, Result, suggest},
    json::Json,
};
use regex::Regex;
use serde_json::Value;
use std::{collections::BTreeMap, sync::LazyLock};

/// `$${{` stands for a literal `${{`.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$\{\{|\$\{\{ *([^{} ]*) *\}\}").expect("a valid pattern"));

#[derive(Debug, Default)]
pub struct Variables(BTreeMap<String, Value>);

pub fn has_placeholder(text: &str) -> bool {
    PLACEHOLDER.captures_iter(text).any(|it| it.get(1).is_some())
}

impl Variables {
    /// A map's fields can be named too, as `name.field`.
    pub fn set(&mut self, name: String, value: Value) {
        for (field, inner) in value.as_object().into_iter().flatten() {
            self.set(format!("{name}.{field}"), inner.clone());
        }
        if !value.is_null() {
            self.0.insert(name, value);
        }
    }

    fn get(&self, name: &str) -> Result<&Value> {
        self.0
            .get(name)
            .ok_or_else(|| Error::input(format!("no variable is named `{name}`")).hint(suggest(name, self.0.keys())))
    }

    pub fn fill_text(&self, text: &str) -> Result<String> {
        let (mut filled, mut done) = (String::new(), 0);
        for found in PLACEHOLDER.captures_iter(text) {
            filled += &text[done..found.get_match().start()];
            filled += &found.get(1).map_or(Ok("${{".into()), |name| self.get(name.as_str()).map(Json::plain))?;
            done = found.get_match().end();
        }
        Ok(filled + &text[done..])
    }

    /// A string that is one placeholder and nothing else takes the variable's type.
    pub fn fill(&self, value: &Value) -> Result<Value> {
        Ok(match value {
            Value::String(text) => {
                match PLACEHOLDER.captures(text).filter(|it| it[0].len() == text.len()).and_then(|it| it.get(1)) {
                    Some(name) => self.get(name.as_str())?.clone(),
                    None => self.fill_text(text)?.into(),
                }
            }
            Value::Array(elements) => elements.iter().map(|it| self.fill(it)).collect::<Result<_>>()?,
            Value::Object(fields) => {
                fields.iter().map(|(key, it)| Ok((self.fill_text(key)?, self.fill(it)?))).collect::<Result<_>>()?
            }
            other => other.clone(),
        })
    }

    /// Each scalar as an environment variable: `routers.tor.address` is `KINDLAB_ROUTERS_TOR_ADDRESS`.
    pub fn environment(&self) -> impl Iterator<Item = (String, String)> {
        let shout = |name: &str| name.to_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        self.0
            .iter()
            .filter(|(_, value)| !value.is_object())
            .map(move |(name, value)| (format!("KINDLAB_{}", shout(name)), value.plain()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_value_stays_a_value(text in r#"([ -~\n]|\$\{\{ n \}\}|\n---\n|": "){0,8}"#) {
            let mut variables = Variables::default();
            variables.set("v".into(), text.as_str().into());
            variables.set("n".into(), 3.into());
            let filled = variables.fill(&json!({"whole": "${{ v }}", "part": "<${{v}}>", "number": "${{ n }}", "kept": "$${{ n }} ${n} {{ n }}"}));
            prop_assert_eq!(filled.unwrap(), json!({"whole": text, "part": format!("<{text}>"), "number": 3, "kept": "${{ n }} ${n} {{ n }}"}));
        }
    }
}
