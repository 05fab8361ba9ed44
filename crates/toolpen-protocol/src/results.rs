//! What all results share, and the schema of one, which comes from its types.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Serialize;
use serde_json::{Value, json};
use toolpen_policy::Denial;

use crate::Object;

/// The keys that the result of any tool may have.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the pipeline adds these keys to a result that is JSON already")]
struct SharedKeys {
    _warning: String,
    rules: Vec<Object>,
    notifications: Vec<String>,
    denied: Object,
    error: Option<String>,
}

/// The keys of `value`, which is a struct. Anything else has none.
pub fn to_object(value: impl Serialize) -> Object {
    match serde_json::to_value(value) {
        Ok(Value::Object(keys)) => keys,
        _ => Object::new(),
    }
}

/// Adds a refusal that a program met to the list `blocked` in its result.
pub fn add_blocked(result: &mut Object, denial: &Denial) {
    if let Value::Array(blocked) = result.entry("blocked").or_insert_with(|| json!([])) {
        blocked.push(json!(denial));
    }
}

/// The keys of an `Output` and of a `Failed`, each with its JSON type and no more, since a client
/// may show this to a model. None is required, because a failure has only some.
pub(crate) fn schema<Output: JsonSchema, Failed: JsonSchema>() -> Object {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.inline_subschemas = true;
    let mut generator = settings.into_generator();
    let mut properties = Object::new();
    for part in [Output::json_schema, Failed::json_schema, SharedKeys::json_schema] {
        collect_keys(part(&mut generator).as_value(), &mut properties);
    }
    // Other keys are left out when they have no value.
    properties["error"] = json!({ "type": ["string", "null"] });
    to_object(json!({ "type": "object", "properties": properties }))
}

fn collect_keys(schema: &Value, keys: &mut Object) {
    for (name, key) in schema["properties"].as_object().into_iter().flatten() {
        keys.insert(name.clone(), json!({ "type": json_type(key) }));
    }
    alternatives(schema).for_each(|alternative| collect_keys(alternative, keys));
}

fn json_type(schema: &Value) -> Option<&str> {
    let declared = &schema["type"];
    let listed = declared.as_array().into_iter().flatten().chain([declared]);
    let own = listed.filter_map(Value::as_str).find(|name| *name != "null");
    own.or_else(|| alternatives(schema).find_map(json_type))
}

/// The variants of an enum, and the flattened parts of a struct.
fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten()
}
