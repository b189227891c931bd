//! Making and reading the JSON that many tests have.

use serde_json::{Value, json};

use super::harness::text;

/// A `transform` that gives JSON.
pub fn template(text: &str) -> Value {
    json!({"template": text, "content_type": "application/json"})
}

/// The object with more keys.
pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

pub fn body(notification: &Value) -> Value {
    serde_json::from_str(text(&notification["body"])).unwrap_or_else(|_| panic!("{notification}"))
}
