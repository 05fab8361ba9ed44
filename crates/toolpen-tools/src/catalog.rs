//! The list of tools: what a model is shown, and how a call by name reaches one.

use std::{path::PathBuf, sync::OnceLock};

use schemars::JsonSchema;
use serde_json::{Map, Value};

use crate::{
    arguments,
    call::Call,
    outcome::Failure,
    tools::{ExecuteCode, Patch, Process, ReadFile, SearchFiles, Terminal, Tool, WriteFile},
};

/// A JSON object: a call's arguments, or its result.
pub type Object = Map<String, Value>;

/// Every tool that runs in the worker.
pub static TOOLS: [WorkerTool; 7] = [
    WorkerTool::of::<Terminal>(),
    WorkerTool::of::<Process>(),
    WorkerTool::of::<ReadFile>(),
    WorkerTool::of::<WriteFile>(),
    WorkerTool::of::<Patch>(),
    WorkerTool::of::<SearchFiles>(),
    WorkerTool::of::<ExecuteCode>(),
];

/// A tool that runs in the worker.
pub struct WorkerTool {
    /// How it is called.
    pub signature: Signature,
    pub(crate) runs_programs: bool,
    pub(crate) run: fn(Object, &Call) -> (Object, Vec<PathBuf>),
}

impl WorkerTool {
    const fn of<T: Tool>() -> Self {
        let signature = Signature::of::<T::Args>(T::NAME, T::DESCRIPTION);
        Self { signature, runs_programs: T::RUNS_PROGRAMS, run: run::<T> }
    }
}

/// What a model is shown of a tool.
pub struct Signature {
    /// The name to call it by.
    pub name: &'static str,
    /// What it does.
    pub description: &'static str,
    make_schema: fn() -> Object,
    schema: OnceLock<Object>,
}

impl Signature {
    /// For a tool whose arguments are an `Args`.
    pub const fn of<Args: JsonSchema>(name: &'static str, description: &'static str) -> Self {
        Self { name, description, make_schema: arguments::schema::<Args>, schema: OnceLock::new() }
    }

    /// The JSON Schema of its arguments.
    pub fn schema(&self) -> &Object {
        self.schema.get_or_init(self.make_schema)
    }

    /// A warning of the arguments that the tool does not have, such as `cwd` for `workdir`.
    pub fn ignored(&self, arguments: &Object) -> Option<String> {
        let known = self.schema().get("properties")?.as_object()?;
        // Hermes' guard between profiles has no counterpart here, and needs none.
        let is_unknown = |name: &&String| !known.contains_key(*name) && *name != "cross_profile";
        let name = arguments.keys().find(is_unknown)?;
        let known = known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        Some(format!(
            "The argument {:?} was ignored; {} takes {known}.",
            &name[..name.floor_char_boundary(60)],
            self.name
        ))
    }

    /// The arguments in the schema's types, or what is wrong with them.
    pub fn validate(&self, arguments: Value) -> Result<Object, String> {
        arguments::coerce(self.schema(), arguments).map_err(|why| format!("{}: {why}", self.name))
    }
}

pub(crate) fn find(name: &str) -> Option<&'static WorkerTool> {
    TOOLS.iter().find(|tool| tool.signature.name == name)
}

fn run<T: Tool>(arguments: Object, call: &Call) -> (Object, Vec<PathBuf>) {
    match serde_json::from_value(Value::Object(arguments)) {
        Ok(arguments) => T::run(arguments, call).into_parts(),
        Err(error) => {
            (Failure::new(format!("{}: bad arguments: {error}", T::NAME)).into_keys(), Vec::new())
        }
    }
}
