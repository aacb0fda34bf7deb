//! Reading and editing JSON values whose shape belongs to someone else.

use serde_json::Value;

pub trait Json {
    /// An array's elements; none for anything else.
    fn items(&self) -> &[Value];
    fn items_mut(&mut self) -> &mut [Value];
    /// A string's text; empty for anything else.
    fn text(&self) -> &str;
    /// A number; 0 for anything else, as Kubernetes leaves zero counters out.
    fn count(&self) -> i64;
    /// A scalar as a user would write it, without quotes.
    fn plain(&self) -> String;
    /// Appends to an array, making one if there is none.
    fn append(&mut self, element: Value);
}

impl Json for Value {
    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn items_mut(&mut self) -> &mut [Value] {
        self.as_array_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn count(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    fn plain(&self) -> String {
        self.as_str().map_or_else(|| self.to_string(), String::from)
    }

    fn append(&mut self, element: Value) {
        match self.as_array_mut() {
            Some(elements) => elements.push(element),
            None => *self = Value::Array(vec![element]),
        }
    }
}

/// Removes the fields that are null or an empty list, at every depth.
pub fn without_unset(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, it| !it.is_null() && it.as_array().is_none_or(|it| !it.is_empty()));
        fields.values_mut().for_each(|it| *it = without_unset(it.take()));
    }
    value.items_mut().iter_mut().for_each(|it| *it = without_unset(it.take()));
    value
}
