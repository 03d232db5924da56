//! Reading and building JSON in a test.

use serde_json::Value;

#[track_caller]
pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not text"))
}

/// The first object, with the keys of the second put over its own.
#[track_caller]
pub fn overlaid(mut object: Value, more: Value) -> Value {
    object
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    object
}
