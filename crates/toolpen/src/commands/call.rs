//! `toolpen call`.

use std::process::ExitCode;

use serde_json::{Value, json};
use toolpen_runtime::{Options, Session, TodoList};

use super::{has_error, read_input};
use crate::{Fatal, output};

pub(crate) async fn call(
    options: &Options,
    tool: &str,
    json: Option<String>,
) -> Result<ExitCode, Fatal> {
    let config = options.resolve()?.for_one_call();
    let result = match read_input(json).and_then(|json| parse(&json)) {
        Ok(arguments) => {
            let session = Session::open(&config).await?;
            let result = session.call(tool, arguments).await;
            session.close().await;
            result
        }
        Err(error) => json!({ "error": error.to_string() }),
    };
    output::say_json(&result);
    if let Ok(todos) = TodoList::from_result(&result) {
        output::show_on_terminal(&todos.tree());
    }
    Ok(ExitCode::from(u8::from(has_error(&result))))
}

fn parse(json: &str) -> Result<Value, Fatal> {
    if json.trim().is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_str(json).map_err(|error| {
        let remedy = r#"send one object, such as {"path": "a.txt"}"#;
        format!("the arguments are not valid JSON: {error}; {remedy}").into()
    })
}
