//! The ways in for other programs, and for a browser.

pub mod chat_tools;
pub mod mcp;
pub mod panel;

use greenlit_core::task::{Param, Shape};
use serde_json::{Map, Value, json};

/// The JSON Schema of a task verb's arguments.
fn arguments<'a>(params: impl Iterator<Item = &'a Param>) -> Map<String, Value> {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for param in params {
        let mut schema = match param.shape {
            Shape::Text => json!({ "type": "string" }),
            Shape::List => json!({ "type": "array", "items": { "type": "string" } }),
            Shape::Flag => json!({ "type": "boolean" }),
            Shape::Dollars => json!({ "type": "number" }),
        };
        schema["description"] = param.about.into();
        properties.insert(param.name.into(), schema);
        required.extend(param.is_required.then_some(param.name));
    }
    Map::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
        ("required".into(), required.into()),
    ])
}
