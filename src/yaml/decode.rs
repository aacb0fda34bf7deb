//! From a tree to a typed value, finding every problem instead of the first.
//!
//! serde stops at its first error, so the value at fault is cut out of the tree and decoding starts again.

use super::{Content, Node, Problem, Source};
use crate::error::suggest;
use serde::de::{
    self, DeserializeOwned, IntoDeserializer, Visitor,
    value::{MapDeserializer, SeqDeserializer},
};
use serde_json::Value;
use std::{cell::RefCell, fmt};

const MAX_PROBLEMS: usize = 100;

pub struct Decoded<T> {
    /// What is left without the values at fault.
    pub value: Option<T>,
    pub problems: Vec<Problem>,
    /// The names of the entries that were cut out. Complaints that they are missing would mislead.
    pub dropped: Vec<String>,
}

pub fn decode<T: DeserializeOwned>(source: &Source, root: &mut Node) -> Decoded<T> {
    let (mut problems, mut dropped, mut damaged) = (Vec::new(), Vec::new(), Vec::new());
    while problems.len() < MAX_PROBLEMS {
        let unknown = RefCell::default();
        let result = T::deserialize(Decoder { node: root, source, unknown: &unknown });
        problems.extend(
            unknown.into_inner().into_iter().filter(|it| !problems.contains(it)).take(MAX_PROBLEMS).collect::<Vec<_>>(),
        );
        let fault = match result {
            Ok(value) => return Decoded { value: Some(value), problems, dropped },
            Err(fault) => fault,
        };
        let Some((node, parent)) = cut(root, fault.node) else {
            problems.push(source.problem(root.at, fault.message, fault.hint));
            break;
        };
        dropped.extend(node.get("name").and_then(Node::as_str).map(String::from));
        if !(fault.missing && damaged.contains(&node.at)) {
            problems.push(source.problem(node.at, fault.message, fault.hint));
        }
        damaged.push(parent);
    }
    Decoded { value: None, problems, dropped }
}

/// Removes the node at that address. Returns it, and where its parent stands.
fn cut(parent: &mut Node, address: Option<usize>) -> Option<(Node, super::Position)> {
    let is_it = |node: &Node| Some(std::ptr::from_ref(node).addr()) == address;
    match &mut parent.content {
        Content::Scalar(_) => None,
        Content::List(elements) => match elements.iter().position(is_it) {
            Some(index) => Some((elements.remove(index), parent.at)),
            None => elements.iter_mut().find_map(|it| cut(it, address)),
        },
        Content::Map(fields) => match fields.iter().position(|(_, it)| is_it(it)) {
            Some(index) => Some((fields.remove(index).1, parent.at)),
            None => fields.iter_mut().find_map(|(_, it)| cut(it, address)),
        },
    }
}

#[derive(Debug)]
pub struct Fault {
    message: String,
    hint: String,
    missing: bool,
    /// The address of the innermost node at fault.
    node: Option<usize>,
}

impl Fault {
    fn new(message: String, hint: String) -> Self {
        Self { message, hint, missing: false, node: None }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    /// Our own types put a hint after `; `.
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = message.to_string();
        let (message, hint) =
            message.rsplit_once("; ").unwrap_or((&message, "docs/lab-file.md gives each field's form"));
        Self::new(message.into(), hint.into())
    }

    fn invalid_type(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        let expected = match expected.to_string() {
            it if it.starts_with("struct ") || it == "a map" => "fields, as in `{key: value}`".into(),
            it if it == "a sequence" => "a list, as in `[a, b]`".into(),
            it if it.starts_with(['u', 'i']) && it.len() <= 5 => "a whole number, without quotes".into(),
            it => it,
        };
        Self::new(
            format!("a {found} cannot stand here").replace("a integer", "an integer").replace("sequence", "list"),
            format!("write {expected}"),
        )
    }

    fn unknown_variant(found: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("`{found}` is not a valid choice"), suggest(found, expected))
    }

    fn missing_field(field: &'static str) -> Self {
        Self { missing: true, ..Self::new(format!("field `{field}` is missing"), format!("add `{field}`")) }
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    node: &'a Node,
    source: &'a Source,
    unknown: &'a RefCell<Vec<Problem>>,
}

impl<'a> Decoder<'a> {
    fn blame<T>(self, result: Result<T, Fault>) -> Result<T, Fault> {
        result.map_err(|fault| Fault { node: fault.node.or(Some(std::ptr::from_ref(self.node).addr())), ..fault })
    }

    fn fields<'de, V: Visitor<'de>>(
        self,
        fields: impl Iterator<Item = &'a (String, Node)>,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.blame(
            visitor.visit_map(MapDeserializer::new(fields.map(|(key, node)| (key.as_str(), Self { node, ..self })))),
        )
    }

    /// A scalar as it was written.
    fn text(self) -> Option<&'a str> {
        match &self.node.content {
            Content::Scalar(Value::String(text)) => Some(text),
            Content::Scalar(Value::Null) => Some(""),
            Content::Scalar(_) => self.source.text.get(self.node.written.clone()),
            _ => None,
        }
    }
}

impl IntoDeserializer<'_, Fault> for Decoder<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Decoder<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.blame(match &self.node.content {
            Content::Map(fields) => self.fields(fields.iter(), visitor),
            Content::List(elements) => {
                SeqDeserializer::new(elements.iter().map(|node| Self { node, ..self })).deserialize_any(visitor)
            }
            Content::Scalar(Value::Bool(value)) => visitor.visit_bool(*value),
            Content::Scalar(Value::String(value)) => visitor.visit_str(value),
            Content::Scalar(Value::Number(number)) => match (number.as_u64(), number.as_i64()) {
                (Some(value), _) => visitor.visit_u64(value),
                (_, Some(value)) => visitor.visit_i64(value),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Content::Scalar(_) => visitor.visit_unit(),
        })
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.text() {
            Some(text) => self.blame(visitor.visit_str(text)),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.blame(if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        self.blame(visitor.visit_newtype_struct(self))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        match self.text() {
            Some(text) => self.blame(visitor.visit_enum(text.into_deserializer())),
            None => self.deserialize_any(visitor),
        }
    }

    /// Unknown fields are noted and passed over. A field without a value counts as absent, as it does for kind.
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, known: &[&str], visitor: V) -> Result<V::Value, Fault> {
        let fields = match &self.node.content {
            Content::Map(fields) => fields.as_slice(),
            Content::Scalar(Value::Null) => &[],
            Content::Scalar(_) => return self.deserialize_any(visitor),
            Content::List(_) => return self.blame(Err(de::Error::invalid_type(de::Unexpected::Seq, &visitor))),
        };
        for (key, node) in fields.iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            self.unknown.borrow_mut().push(self.source.problem(
                node.at,
                format!("unknown field `{key}`"),
                suggest(key, known),
            ));
        }
        self.fields(fields.iter().filter(|(key, node)| known.contains(&key.as_str()) && !node.is_null()), visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}
