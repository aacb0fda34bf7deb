//! Kubernetes label selectors.

use super::cluster::Labels;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    fn matches(&self, labels: &Labels) -> bool {
        let holds = |rule: &Requirement| {
            let listed = labels.get(&rule.key).is_some_and(|value| rule.values.contains(value));
            match rule.operator {
                Operator::In => listed,
                Operator::NotIn => !listed,
                Operator::Exists => labels.contains_key(&rule.key),
                Operator::DoesNotExist => !labels.contains_key(&rule.key),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }

    /// Labels that this selector would match.
    pub fn example(&self) -> Labels {
        let present = self.match_expressions.iter().filter(|it| matches!(it.operator, Operator::In | Operator::Exists));
        present
            .map(|it| (it.key.clone(), it.values.first().cloned().unwrap_or_default()))
            .chain(self.match_labels.clone())
            .collect()
    }
}

/// MetalLB's reading of a list of selectors: any may match, and an empty list matches all.
pub fn selects(selectors: &[Selector], labels: &Labels) -> bool {
    selectors.is_empty() || selectors.iter().any(|it| it.matches(labels))
}
