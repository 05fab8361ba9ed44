//! What a tool hands back: its result, and the paths that it touched.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};
use toolpen_policy::Denial;
use toolpen_protocol::{Object, to_object};

/// What is kept of each end of a long line in an error. The middle can only be the caller's input.
const LINE_END_BYTES: usize = 400;

/// The end of one call. There is no default: a tool cannot compile without naming `touched`.
pub(crate) struct Outcome<T> {
    pub result: Result<T, Failure>,
    /// Absolute paths of the files and folders that the call used or tried to, also on failure.
    pub touched: Vec<PathBuf>,
}

impl<T: Serialize> Outcome<T> {
    /// The result object, and what was touched.
    pub(crate) fn into_parts(self) -> (Object, Vec<PathBuf>) {
        let result = self.result.and_then(|output| match serde_json::to_value(output) {
            Ok(Value::Object(result)) => Ok(result),
            Ok(_) => Err(Failure::new("the result is not an object; this is a bug in toolpen")),
            Err(error) => Err(Failure::new(format!("the result cannot be sent: {error}"))),
        });
        (result.unwrap_or_else(Failure::into_keys), self.touched)
    }
}

/// A failed call: the `error` text, and the keys that stand beside it.
#[derive(Debug)]
pub(crate) struct Failure {
    keys: Box<Object>,
}

impl Failure {
    /// `message` says what failed, why, and what to send instead.
    pub(crate) fn new(message: impl Into<String>) -> Self {
        let message = message.into().split('\n').map(shorten).collect::<Vec<_>>().join("\n");
        Self { keys: Box::new(Object::from_iter([("error".to_owned(), message.into())])) }
    }

    /// Adds the fields of `keys`, which is the tool's `Failed`.
    pub(crate) fn with(mut self, keys: impl Serialize) -> Self {
        self.keys.extend(to_object(keys));
        self
    }

    pub(crate) fn into_keys(self) -> Object {
        *self.keys
    }
}

fn shorten(line: &str) -> String {
    if line.len() <= 2 * LINE_END_BYTES {
        return line.to_owned();
    }
    let tail = line.ceil_char_boundary(line.len() - LINE_END_BYTES);
    [&line[..line.floor_char_boundary(LINE_END_BYTES)], "…", &line[tail..]].concat()
}

impl From<Denial> for Failure {
    fn from(denial: Denial) -> Self {
        Self::new(denial.to_string()).with(json!({ "denied": denial }))
    }
}
