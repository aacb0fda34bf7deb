//! Gathers a lab's problems, each placed by its path in the file.

use super::Lab;
use crate::{
    error::{Result, suggest},
    yaml::{self, Node, Problem, Source},
};
use std::{collections::HashMap, fmt::Display, hash::Hash, sync::Arc};

pub struct Problems {
    origin: Arc<(Source, Node)>,
    pub(super) found: Vec<Problem>,
}

impl Problems {
    pub fn of(lab: &Lab) -> Self {
        Self { origin: lab.origin.clone(), found: Vec::new() }
    }

    /// `path` is like `clusters/0/name`.
    pub fn add(&mut self, path: impl AsRef<str>, message: impl Into<String>, hint: impl Into<String>) {
        let (source, tree) = &*self.origin;
        self.found.push(source.problem(tree.locate(path.as_ref()), message, hint));
    }

    /// Complains unless `name` is among `known`, and says whether it is.
    pub fn known<S: AsRef<str>>(
        &mut self,
        path: impl AsRef<str>,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S> + Clone,
    ) -> bool {
        let found = known.clone().into_iter().any(|it| it.as_ref() == name);
        if !found {
            self.add(path, format!("no {what} is named `{name}`"), suggest(name, known));
        }
        found
    }

    /// Complains about each value that repeats an earlier one. Entries are a path and a value.
    pub fn unique<T: Eq + Hash + Display>(&mut self, what: &str, entries: impl IntoIterator<Item = (String, T)>) {
        let mut seen: HashMap<T, String> = HashMap::new();
        for (path, value) in entries {
            match seen.get(&value) {
                Some(first) => {
                    let line = self.origin.1.locate(first).line;
                    self.add(
                        path,
                        format!("{what} `{value}` is already used on line {line}"),
                        "change or remove one of the two",
                    );
                }
                None => drop(seen.insert(value, path)),
            }
        }
    }

    /// Complains unless exactly one of the fields is set.
    pub fn exactly_one(&mut self, path: &str, fields: &[(&str, bool)]) {
        let count = fields.iter().filter(|(_, set)| *set).count();
        if count != 1 {
            let all = crate::error::quoted(fields.iter().map(|(name, _)| name));
            self.add(path, format!("this has {count} of {all}"), "give exactly one");
        }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn into_result(self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(yaml::refuse(&self.origin.0.name, "as a lab", self.found)) }
    }
}

/// Each entry of a list, with its path.
pub fn entries<'a, T>(list: &str, items: &'a [T]) -> impl Iterator<Item = (String, &'a T)> + Clone + use<'a, T> {
    let list = list.to_owned();
    items.iter().enumerate().map(move |(index, item)| (format!("{list}/{index}"), item))
}
