//! Putting the user's words into a workflow file.

use greenlit_error::{Error, Result};
use serde_json::Value;

/// A JSON string is a YAML string too. GitHub evaluates its expressions inside one.
pub(crate) fn scalar(text: &str) -> Result<String> {
    match text.contains("${{") {
        true => Err(Error::refused(
            format!("`{text}` would be read as an expression of the workflow"),
            "take `${{` out of it",
        )),
        false => Ok(Value::from(text).to_string()),
    }
}
