//! The text templates, built into the binary.

use serde_json::Value;
use std::sync::LazyLock;
use tera::Tera;

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../templates/", $name, ".tera")))),*] };
}

static TEMPLATES: LazyLock<Tera> = LazyLock::new(|| {
    let mut tera = Tera::new();
    tera.add_raw_templates(built_in!("frr.conf", "haproxy.cfg", "routes.service"))
        .expect("the built-in templates parse");
    tera
});

pub fn render(name: &str, values: &Value) -> String {
    let context = tera::Context::from_serialize(values).expect("the values are a map");
    TEMPLATES.render(name, &context).expect("a built-in template gets all its values")
}
