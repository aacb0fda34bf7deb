//! A cluster's `calico` field.

use super::scalars::{Name, Within};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Calico {
    #[schemars(extend("type" = ["string", "number", "null"]))]
    pub version: Option<String>,
    pub encapsulation: Encapsulation,
    /// Calico's own AS number, 64512 by default.
    pub as_number: Option<Within<1, 2_147_483_647>>,
    /// Routers to which Calico announces the pod network. Needs `ipip` or `none`.
    pub peers: Vec<Name>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encapsulation {
    #[default]
    Vxlan,
    Ipip,
    None,
}
