//! A YAML document that remembers where each value stands and how it was written.

use super::{Position, Problem, Source};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;
use std::{fmt, ops::Range};

#[derive(Debug, Clone, Default)]
pub struct Node {
    /// For a field, where its key stands.
    pub at: Position,
    pub content: Content,
    /// The bytes of a scalar in the source, so that `1.10` and `yes` can be text.
    pub(super) written: Range<usize>,
}

#[derive(Debug, Clone)]
pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Scalar(Value::Null)
    }
}

impl Node {
    pub fn read(source: &Source) -> Result<Vec<Self>, Problem> {
        super::documents(source, serde_saphyr::DuplicateKeyPolicy::Error)
    }

    /// A made-up value that counts as standing where this one does.
    pub fn beside(&self, content: Content) -> Self {
        Self { at: self.at, content, written: 0..0 }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Null))
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.content {
            Content::Map(fields) => fields.iter().find(|(name, _)| name == key).map(|(_, node)| node),
            Content::List(elements) => elements.get(key.parse::<usize>().ok()?),
            Content::Scalar(_) => None,
        }
    }

    pub fn field_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Content::Map(fields) = &mut self.content else { return None };
        fields.iter_mut().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub fn elements_mut(&mut self) -> &mut [Self] {
        match &mut self.content {
            Content::List(elements) => elements,
            _ => &mut [],
        }
    }

    pub fn take(&mut self, key: &str) -> Option<Self> {
        let Content::Map(fields) = &mut self.content else { return None };
        Some(fields.remove(fields.iter().position(|(name, _)| name == key)?).1)
    }

    pub fn into_field(self, key: &str) -> Self {
        Self { at: self.at, written: 0..0, content: Content::Map(vec![(key.into(), self)]) }
    }

    pub fn into_element(self) -> Self {
        Self { at: self.at, written: 0..0, content: Content::List(vec![self]) }
    }

    /// Where `a/0/b` stands, or else its nearest ancestor.
    pub fn locate(&self, path: &str) -> Position {
        let mut node = self;
        for key in path.split('/').filter(|it| !it.is_empty()) {
            match node.get(key) {
                Some(child) => node = child,
                None => break,
            }
        }
        node.at
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Content>::deserialize(deserializer)?;
        let span = spanned.defined.span();
        let start = span.byte_offset().unwrap_or(0) as usize;
        Ok(Self {
            at: spanned.referenced.into(),
            content: spanned.value,
            written: start..start + span.byte_len().unwrap_or(0) as usize,
        })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Content, E> {
            Ok(Content::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::default())
    }

    fn visit_none<E>(self) -> Result<Content, E> {
        Ok(Content::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, node)) = map.next_entry::<Spanned<String>, Node>()? {
            fields.push((key.value, Node { at: key.referenced.into(), ..node }));
        }
        Ok(Content::Map(fields))
    }
}
