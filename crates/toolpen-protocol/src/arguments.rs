//! A tool's argument schema, and the conversion of what models really send into its types.

use schemars::{JsonSchema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

use crate::Object;

/// Texts in which spaces alone mean something.
const SPACES_COUNT: [&str; 2] = ["old_string", "data"];
/// Texts that mean something even when empty.
const EMPTY_COUNTS: [&str; 7] =
    ["command", "code", "content", "new_string", "pattern", "argv", "data_base64"];
/// Numbers for which 0 could ask for nothing useful.
const ZERO_IS_BLANK: [&str; 2] = ["timeout", "limit"];
/// Texts with limits of their own. Any other is a name or a path.
const LONG: [&str; 11] = [
    "command",
    "code",
    "content",
    "old_string",
    "new_string",
    "patch",
    "data",
    "pattern",
    "file_glob",
    "data_base64",
    "stdin_base64",
];
/// Twice what Linux allows a path, so that the kernel's own error shows first.
const MAX_NAME_BYTES: usize = 8192;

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

/// Drops nulls and blanks, converts values such as `"2"` and `"true"`, and checks that none is missing.
pub(crate) fn coerce(schema: &Object, arguments: Value) -> Result<Object, String> {
    let mut arguments = match arguments {
        Value::Object(arguments) => arguments,
        Value::Null => Object::new(),
        other => {
            return Err(format!("the arguments must be a JSON object, not {}", describe(&other)));
        }
    };
    let type_of = |name: &str| schema.get("properties")?[name]["type"].as_str();
    arguments.retain(|name, value| !is_blank(name, value, type_of(name)));
    for (name, value) in &mut arguments {
        if let Some(wanted) = type_of(name).filter(|wanted| !has_type(value, wanted)) {
            *value = convert(value, wanted).ok_or_else(|| {
                format!("`{name}` must be {}, not {}", a(wanted), describe(value))
            })?;
        }
        let minimum = schema.get("properties").and_then(|it| it[name]["minimum"].as_i64());
        if let Some(minimum) = minimum.filter(|it| value.as_i64().is_some_and(|got| got < *it)) {
            return Err(format!("`{name}` must be at least {minimum}, not {value}"));
        }
        let is_name = type_of(name).is_some() && !LONG.contains(&name.as_str());
        if is_name && value.as_str().is_some_and(|text| text.len() > MAX_NAME_BYTES) {
            return Err(format!("`{name}` is over the limit of {MAX_NAME_BYTES} bytes"));
        }
        if let Some(items) = value.as_array_mut().filter(|_| name != "argv") {
            items.retain(|item| !item.is_null() && item != "");
        }
    }
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    match required.filter_map(Value::as_str).find(|name| !arguments.contains_key(*name)) {
        Some(missing) => Err(format!("the argument `{missing}` is missing")),
        None => Ok(arguments),
    }
}

/// Clients that must fill in every argument send these for the ones that they do not want.
fn is_blank(name: &str, value: &Value, wanted: Option<&str>) -> bool {
    let is_zero = || convert(value, "integer").is_some_and(|number| number == 0);
    match value {
        Value::Null => true,
        _ if EMPTY_COUNTS.contains(&name) => false,
        _ if wanted == Some("integer") && ZERO_IS_BLANK.contains(&name) && is_zero() => true,
        Value::String(text) if SPACES_COUNT.contains(&name) => text.is_empty(),
        Value::String(text) if wanted == Some("string") => text.trim().is_empty(),
        Value::String(text) => matches!(text.trim(), "" | "null" | "None"),
        _ => false,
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
    fn blanks_are_absent() {
        for blank in [json!(null), json!(""), json!(" "), json!("null")] {
            let sent = json!({"path": "null", "limit": blank, "all": blank, "patterns": blank});
            assert_eq!(
                Value::from(coerce(&schema::<Args>(), sent).unwrap()),
                json!({"path": "null"})
            );
        }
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
