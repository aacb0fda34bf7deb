//! The text templates, built into the binary. Values in HTML, SVG and XML are escaped.

use serde_json::{Value, json};
use std::sync::LazyLock;
use tera::Tera;

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../templates/", $name, ".tera")))),*] };
}

static TEMPLATES: LazyLock<Tera> = LazyLock::new(|| {
    let mut tera = Tera::new();
    tera.autoescape_on([".html", ".svg", ".xml"]);
    tera.add_raw_templates(built_in!(
        "frr.conf",
        "haproxy.cfg",
        "routes.service",
        "failover.svg",
        "init.yaml",
        "junit.xml",
        "report.html"
    ))
    .expect("the built-in templates parse");
    tera
});

pub fn render(name: &str, values: &Value) -> String {
    let context = tera::Context::from_serialize(values).expect("the values are a map");
    TEMPLATES.render(name, &context).expect("a built-in template gets all its values")
}

/// A timeline's axis, from 0 to a round number.
pub struct Axis {
    step: f64,
    steps: u32,
}

impl Axis {
    pub fn to(largest: f64) -> Self {
        let mut steps = (0..).flat_map(|power| [1.0, 2.0, 5.0].map(|it| it * 10_f64.powi(power)));
        let step = steps.find(|it| largest < it * 8.0).expect("the steps never end");
        Self { step, steps: (largest / step) as u32 + 1 }
    }

    pub fn percent(&self, value: f64) -> f64 {
        (value.max(0.0) / self.step / f64::from(self.steps) * 10_000.0).round() / 100.0
    }

    pub fn ticks(&self) -> Vec<Value> {
        let values = (0..=self.steps).map(|it| f64::from(it) * self.step);
        values.map(|it| json!({"label": it as u64, "percent": self.percent(it)})).collect()
    }
}
