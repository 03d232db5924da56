//! Small helpers for JSON values.

use serde_json::Value;

/// One JSON object with the fields of two.
pub fn joined(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}
