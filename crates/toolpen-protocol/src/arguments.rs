//! A tool's argument schema, and the conversion of what models really send into its types.

use schemars::{JsonSchema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

use crate::Object;

/// The schema of `T`, without what a model has no use for.
pub(crate) fn schema<T: JsonSchema>() -> Object {
    let trim = |schema: &mut schemars::Schema| {
        let Some(schema) = schema.as_object_mut() else { return };
        schema.retain(|key, value| !matches!(key.as_str(), "title" | "format") && !value.is_null());
        // An optional argument is left out, not null.
        for key in ["type", "enum"] {
            if let Some(Value::Array(choices)) = schema.get_mut(key) {
                choices.retain(|choice| !choice.is_null() && choice != "null");
                if let ("type", [only]) = (key, choices.as_slice()) {
                    schema[key] = only.clone();
                }
            }
        }
    };
    let mut settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(trim));
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("description");
    std::mem::take(schema.ensure_object())
}

/// Drops nulls, converts values such as `"2"` and `"true"`, and checks that none is missing.
pub(crate) fn coerce(schema: &Object, arguments: Value) -> Result<Object, String> {
    let mut arguments = match arguments {
        Value::Object(arguments) => arguments,
        Value::Null => Object::new(),
        other => {
            return Err(format!("the arguments must be a JSON object, not {}", describe(&other)));
        }
    };
    arguments.retain(|_, value| !value.is_null());
    for (name, value) in &mut arguments {
        let wanted = schema.get("properties").and_then(|all| all[name]["type"].as_str());
        if let Some(wanted) = wanted.filter(|wanted| !has_type(value, wanted)) {
            *value = convert(value, wanted).ok_or_else(|| {
                format!("`{name}` must be {}, not {}", a(wanted), describe(value))
            })?;
        }
    }
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    match required.filter_map(Value::as_str).find(|name| !arguments.contains_key(*name)) {
        Some(missing) => Err(format!("the argument `{missing}` is missing")),
        None => Ok(arguments),
    }
}

fn has_type(value: &Value, wanted: &str) -> bool {
    match wanted {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        _ => true,
    }
}

fn convert(value: &Value, wanted: &str) -> Option<Value> {
    let text = value.as_str().map(str::trim);
    match wanted {
        "integer" => {
            let number = value.as_f64().or_else(|| text?.parse().ok())?;
            // A whole number prints without a point, and nothing else parses.
            number.to_string().parse::<i64>().ok().map(Value::from)
        }
        "number" => text?.parse().ok().map(Value::Number),
        "boolean" => text?.to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
        "array" => {
            let parsed = text.and_then(|text| serde_json::from_str::<Vec<Value>>(text).ok());
            Some(parsed.unwrap_or_else(|| vec![value.clone()]).into())
        }
        _ => None,
    }
}

fn a(kind: &str) -> String {
    format!("{} {kind}", if kind.starts_with(['a', 'i', 'o']) { "an" } else { "a" })
}

fn describe(value: &Value) -> String {
    match value {
        Value::Array(_) => a("array"),
        Value::Object(_) => a("object"),
        Value::String(text) => format!("the string {:?}", &text[..text.floor_char_boundary(60)]),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "only the schema is used")]
    struct Args {
        path: String,
        limit: Option<i64>,
        all: Option<bool>,
        patterns: Option<Vec<String>>,
    }

    #[test]
    fn values_are_converted_to_their_types() {
        let sent =
            json!({"path": "p", "limit": " 2 ", "all": "True", "patterns": "[x", "other": null});
        let wanted = json!({"path": "p", "limit": 2, "all": true, "patterns": ["[x"]});
        assert_eq!(Value::from(coerce(&schema::<Args>(), sent).unwrap()), wanted);
    }

    #[test]
    fn a_wrong_argument_is_named() {
        for (sent, error) in [
            (json!({"path": "p", "limit": 2.5}), "`limit` must be an integer, not 2.5"),
            (json!({"path": ["p"]}), "`path` must be a string, not an array"),
            (json!({"path": null}), "the argument `path` is missing"),
            (json!([]), "the arguments must be a JSON object, not an array"),
        ] {
            assert_eq!(coerce(&schema::<Args>(), sent).unwrap_err(), error);
        }
    }
}
