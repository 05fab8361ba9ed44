//! The requests with which a program resets a workspace. No model is offered them.

use rmcp::ErrorData;
use serde_json::{Value, json};
use toolpen_runtime::Session;

pub(super) async fn serve(
    session: &Session,
    method: &str,
    params: &Value,
) -> Result<Value, ErrorData> {
    let not_a_mark = |key: &str| {
        ErrorData::invalid_params(format!("`{key}` must be a mark from toolpen/checkpoint"), None)
    };
    let mark = |key| params[key].as_str().ok_or_else(|| not_a_mark(key));
    let done = match method {
        "toolpen/checkpoint" => session.checkpoint().await.map(|mark| json!({ "mark": mark })),
        "toolpen/changes" => {
            let since = (!params["since"].is_null()).then(|| mark("since")).transpose()?;
            session.changes(since).await.map(|changes| json!(changes))
        }
        _ => session.restore(mark("mark")?).await.map(|restored| json!(restored)),
    };
    done.map_err(|error| ErrorData::internal_error(error.to_string(), None))
}
