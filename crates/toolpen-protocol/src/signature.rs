//! How a tool is called, and what it returns.

use std::sync::OnceLock;

use schemars::JsonSchema;
use serde_json::Value;

use crate::{Object, arguments, dialects, results};

/// What a model is shown of a tool.
pub struct Signature {
    /// The name to call it by.
    pub name: &'static str,
    /// What it does.
    pub description: &'static str,
    make_schema: fn() -> Object,
    schema: OnceLock<Object>,
    make_result_schema: fn() -> Object,
}

impl Signature {
    /// `Failed` holds the keys that stand beside `error` when the call fails.
    pub(crate) const fn of<Args: JsonSchema, Output: JsonSchema, Failed: JsonSchema>(
        name: &'static str,
        description: &'static str,
    ) -> Self {
        Self {
            name,
            description,
            make_schema: arguments::schema::<Args>,
            schema: OnceLock::new(),
            make_result_schema: results::schema::<Output, Failed>,
        }
    }

    /// The JSON Schema of its result.
    pub fn result_schema(&self) -> Object {
        (self.make_result_schema)()
    }

    /// The JSON Schema of its arguments.
    pub fn schema(&self) -> &Object {
        self.schema.get_or_init(self.make_schema)
    }

    /// A warning of the arguments that the tool does not have, such as `cwd` for `workdir`.
    pub fn ignored(&self, arguments: &Object) -> Option<String> {
        let known = self.schema().get("properties")?.as_object()?;
        let name = arguments.keys().find(|name| !known.contains_key(*name))?;
        let known = known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        Some(format!(
            "The argument {:?} was ignored; {} takes {known}.",
            &name[..name.floor_char_boundary(60)],
            self.name
        ))
    }

    /// The arguments in the schema's types, or what is wrong with them.
    pub fn validate(&self, mut arguments: Value) -> Result<Object, String> {
        if let Some(arguments) = arguments.as_object_mut() {
            dialects::translate(self.name, arguments);
        }
        arguments::coerce(self.schema(), arguments).map_err(|why| format!("{}: {why}", self.name))
    }
}
