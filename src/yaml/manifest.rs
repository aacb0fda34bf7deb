//! Manifests: YAML or JSON streams of objects and `List`s.

use super::{Position, Problem, Source};
use crate::{error::ErrorKind, json::Json, object::Object};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

/// The objects of a manifest that is read while a lab runs.
pub fn objects(name: &str, text: &str) -> crate::error::Result<Vec<Object>> {
    manifest(&Source::new(name, text))
        .map_err(|problems| super::refuse(name, "as a manifest", problems).of_kind(ErrorKind::Failed))
}

pub fn manifest(source: &Source) -> Result<Vec<Object>, Vec<Problem>> {
    let documents = match json_stream(&source.text) {
        Some(documents) => documents,
        None => {
            let documents =
                super::documents::<Spanned<Value>>(source, DuplicateKeyPolicy::LastWins).map_err(|it| vec![it])?;
            documents.into_iter().map(|it| (it.referenced.into(), it.value)).collect()
        }
    };
    let (mut objects, mut problems) = (Vec::new(), Vec::new());
    for (at, document) in documents {
        match objects_of(source, at, document) {
            Ok(found) => objects.extend(found),
            Err(problem) => problems.push(problem),
        }
    }
    if problems.is_empty() { Ok(objects) } else { Err(problems) }
}

/// JSON objects that follow one another, which kubectl takes and YAML does not.
fn json_stream(text: &str) -> Option<Vec<(Position, Value)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        match stream.next() {
            Some(document) => documents.push((Position { line, column: 1 }, document.ok()?)),
            None => return Some(documents),
        }
    }
}

/// The object that a document is, or those that it lists.
pub fn objects_of(source: &Source, at: Position, mut document: Value) -> Result<Vec<Object>, Problem> {
    if document.is_null() {
        return Ok(Vec::new());
    }
    if document["kind"].text().ends_with("List") && document.get("items").is_some() {
        let nested = document["items"].items_mut().iter_mut().map(|item| objects_of(source, at, item.take()));
        return Ok(nested.collect::<Result<Vec<_>, _>>()?.concat());
    }
    let metadata = &document["metadata"];
    for (field, value) in
        [("apiVersion", &document["apiVersion"]), ("kind", &document["kind"]), ("metadata.name", &metadata["name"])]
    {
        if value.text().is_empty() {
            return Err(source.problem(
                at,
                format!("this object has no `{field}`"),
                "every object needs `apiVersion`, `kind` and `metadata.name`, as text",
            ));
        }
    }
    for (field, fits) in [
        ("labels", Value::is_object as fn(&Value) -> bool),
        ("annotations", Value::is_object),
        ("namespace", Value::is_string),
    ] {
        if !metadata[field].is_null() && !fits(&metadata[field]) {
            return Err(source.problem(
                at,
                format!("`metadata.{field}` has the wrong type"),
                "labels and annotations are maps, and a namespace is text",
            ));
        }
    }
    Ok(vec![Object { value: document, origin: Some((source.name.clone(), at.line)) }])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(text: &str) -> Vec<String> {
        manifest(&Source::new("f", text)).unwrap().iter().map(Object::place).collect()
    }

    #[test]
    fn streams_lists_and_json_keep_their_lines() {
        let object = |name: &str| format!(r#"{{"apiVersion": "v1", "kind": "A", "metadata": {{"name": "{name}"}}}}"#);
        assert_eq!(places(&format!("{}\n\n{}\n", object("a"), object("b"))), ["A/a (f:1)", "A/b (f:3)"]);
        assert_eq!(
            places(&format!("\u{feff}---\r\n---\r\nkind: List\r\nitems: [{}]\r\n---\r\n", object("a"))),
            ["A/a (f:3)"]
        );
        assert!(places("# nothing\n").is_empty());
    }

    #[test]
    fn scalars_mean_what_they_mean_to_kubectl() {
        let text = "apiVersion: v1\nkind: A\nmetadata: {name: a}\nbase: &b {x: 1}\nspec: {<<: *b, mode: 0644, flag: yes, n1: 1_000, k: 1, k: 2}";
        let spec = manifest(&Source::new("f", text)).unwrap().remove(0).value["spec"].take();
        assert_eq!(spec, serde_json::json!({"x": 1, "mode": 420, "flag": true, "n1": 1000, "k": 2}));
    }
}
