//! How a view names its checkout, and its own version.

use std::path::Path;

use greenlit_core::ids::Digest;
use greenlit_git::Repo;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

/// A checkout, or a plain folder.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Place {
    /// The `{repo}` of a route.
    pub id: String,
    pub name: String,
    pub root: String,
}

impl Place {
    pub fn of(root: &Path) -> Self {
        let name = root
            .file_name()
            .unwrap_or(root.as_os_str())
            .to_string_lossy()
            .into();
        Self {
            id: Repo::folder_name(root),
            name,
            root: root.to_string_lossy().into(),
        }
    }
}

/// Of all that a decision about something rests on.
pub fn version(facts: &Value) -> String {
    Digest::of(facts.to_string()).short().to_owned()
}
