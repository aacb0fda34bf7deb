//! What `--for` can ask of an object, in kubectl's spelling.

use super::{Conditions, Verdict};
use crate::json::Json;
use jsonpath_rust::{
    parser::{model::JpQuery, parse_json_path},
    query::js_path_process,
};
use regex::{Captures, Regex};
use serde_json::Value;
use std::{fmt, str::FromStr, sync::LazyLock};

/// `create`, `delete`, `condition=TYPE[=STATUS]` or `jsonpath={PATH}[=VALUE]`.
#[derive(Debug, Clone)]
pub struct Criterion {
    text: String,
    test: Test,
}

#[derive(Debug, Clone)]
enum Test {
    Created,
    Deleted,
    Condition { name: String, status: String },
    Path { query: JpQuery, value: Option<String> },
}

impl Criterion {
    pub(crate) fn is_deletion(&self) -> bool {
        matches!(self.test, Test::Deleted)
    }

    pub(crate) fn is_creation(&self) -> bool {
        matches!(self.test, Test::Created)
    }

    /// Whether an object that has failed can never meet it.
    pub(crate) fn implies_health(&self) -> bool {
        let healthy = ["ready", "available", "complete", "established", "approved", "accepted", "programmed"];
        matches!(&self.test, Test::Condition { name, status } if status.eq_ignore_ascii_case("true") && healthy.contains(&name.to_lowercase().as_str()))
    }

    pub(crate) fn judge(&self, object: &Value) -> Verdict {
        match &self.test {
            Test::Created => Verdict::Ready,
            Test::Deleted => Verdict::waiting("it still exists"),
            Test::Condition { name, status } => Conditions::of(object).require_status(name, status),
            Test::Path { query, value } => {
                let found: Vec<_> = js_path_process(query, object)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|it| it.val())
                    .filter(|it| !it.is_null())
                    .collect();
                let holds = !found.is_empty()
                    && value.as_ref().is_none_or(|wanted| found.iter().all(|it| it.plain() == *wanted));
                // What was found stays out of the reason: it may be a Secret's value.
                Verdict::when(holds, || {
                    if found.is_empty() { "the path matches nothing yet" } else { "the path has another value" }
                })
            }
        }
    }
}

/// From kubectl's `.a.b\.c` to RFC 9535's `$['a']['b.c']`.
fn standard_path(path: &str) -> String {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""[^"]*"|'[^']*'|[=<>] *-?[0-9.]+|\.+\[|(\.)?\.((?:\\\.|[A-Za-z0-9_/-])+)"#)
            .expect("a valid pattern")
    });
    let path = path.strip_prefix('$').unwrap_or(path);
    let path = if path.starts_with(['.', '[']) { path.into() } else { format!(".{path}") };
    let part = |found: &Captures| match found.get(2) {
        Some(name) => {
            format!("{}['{}']", if found.get(1).is_some() { ".." } else { "" }, name.as_str().replace("\\.", "."))
        }
        None if &found[0] == ".[" => "[".into(),
        None => found[0].replace("\\.", "."),
    };
    format!("${}", PART.replace_all(&path, part))
}

impl FromStr for Criterion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unquoted = |it: &str| it.trim_matches(['\'', '"']).to_owned();
        let (verb, rest) = text.split_once('=').unwrap_or((text, ""));
        let test = match (verb.to_lowercase().as_str(), rest.is_empty()) {
            ("create", true) => Test::Created,
            ("delete", true) => Test::Deleted,
            ("condition", false) => {
                let (name, status) = rest.split_once('=').unwrap_or((rest, "True"));
                Test::Condition { name: name.into(), status: status.into() }
            }
            ("jsonpath", false) => {
                let rest = rest.trim_start_matches(['\'', '"']);
                let (path, tail) = rest
                    .strip_prefix('{')
                    .and_then(|it| it.split_once('}'))
                    .unwrap_or_else(|| rest.split_at(rest.find('=').unwrap_or(rest.len())));
                let invalid = || {
                    format!(
                        "`{rest}` is not a JSONPath and a value; write one like `jsonpath={{.status.phase}}=Running`"
                    )
                };
                let value = match tail.trim_start_matches(['\'', '"']) {
                    "" => None,
                    tail => Some(unquoted(tail.strip_prefix('=').ok_or_else(invalid)?)),
                };
                Test::Path { query: parse_json_path(&standard_path(path)).map_err(|_| invalid())?, value }
            }
            _ => {
                return Err(format!(
                    "`{text}` is nothing to wait for; write `condition=TYPE`, `jsonpath={{PATH}}=VALUE`, `create` or `delete`"
                ));
            }
        };
        Ok(Self { text: text.into(), test })
    }
}

impl fmt::Display for Criterion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    fn holds(criterion: &str, object: &Value) -> bool {
        criterion.parse::<Criterion>().unwrap().judge(object) == Verdict::Ready
    }

    #[test]
    fn kubectl_spellings_are_understood() {
        let object = json!({"status": {"count": 2, "conditions": [{"type": "Ready", "status": "True"}, {"type": "a.b", "status": "False"}]}});
        for (criterion, expected) in [
            ("condition=ready", true),
            ("condition=Ready=false", false),
            ("condition=Absent=false", false),
            ("jsonpath={.status.count}=2", true),
            ("jsonpath='{.status.count}'=3", false),
            ("jsonpath=status.count=2", true),
            ("jsonpath={..count}", true),
            ("jsonpath={.status.absent}", false),
            (r#"jsonpath={.status.conditions[?(@.type=="a.b")].status}=False"#, true),
            ("jsonpath={.status.conditions[*].status}=True", false),
            ("jsonpath={.status.conditions[0].status}=True", true),
            ("jsonpath={.status.conditions.[0].status}=True", true),
            ("create", true),
            ("delete", false),
        ] {
            assert_eq!(holds(criterion, &object), expected, "{criterion}");
        }
    }

    #[test]
    fn only_a_true_condition_of_health_is_ruled_out_by_a_failure() {
        for (text, expected) in [
            ("create", [true, false, false]),
            ("delete", [false, true, false]),
            ("condition=Complete", [false, false, true]),
            ("condition=Complete=False", [false; 3]),
            ("condition=Failed", [false; 3]),
        ] {
            let it: Criterion = text.parse().unwrap();
            assert_eq!([it.is_creation(), it.is_deletion(), it.implies_health()], expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_label_can_be_addressed(key in "[a-z][a-z0-9./-]{0,12}", value in "[a-z0-9=.{}-]{1,8}") {
            let criterion = format!("jsonpath={{.metadata.labels.{}}}={value}", key.replace('.', "\\."));
            let (with, without) = (json!({"metadata": {"labels": {&key: value}}}), json!({"metadata": {"labels": {&key: "other value"}}}));
            prop_assert!(holds(&criterion, &with) && !holds(&criterion, &without));
        }

        #[test]
        fn no_text_panics(text in "(jsonpath=|condition=)?[ -~]{0,16}") {
            prop_assert!(text.parse::<Criterion>().map_or(true, |it| it.to_string() == text));
        }
    }
}
