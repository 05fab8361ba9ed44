//! Reads a client's JSON-RPC text, on either transport, and words the answer to a broken one.

use rmcp::model::{CallToolRequest, ClientJsonRpcMessage, JsonRpcRequest};
use serde_json::{Value, json};

const PARSE_ERROR: i32 = -32700;
pub(super) const INVALID_REQUEST: i32 = -32600;
/// The only revision of MCP that has batches.
pub(super) const BATCH_REVISION: &str = "2025-03-26";
const MAX_BATCH_MESSAGES: usize = 100;

/// The text of each message in a batch, or the answer that refuses it. `None` if `text` is no batch.
pub(super) fn split_batch(text: &[u8], is_allowed: bool) -> Option<Result<Vec<String>, Value>> {
    if !text.trim_ascii_start().starts_with(b"[") {
        return None;
    }
    let refuse = |why: &str| Err(error_for(text, INVALID_REQUEST, why));
    Some(match serde_json::from_slice::<Vec<Value>>(text) {
        Err(error) => Err(error_for(text, PARSE_ERROR, &format!("not valid JSON: {error}"))),
        Ok(_) if !is_allowed => refuse(&format!(
            "a batch needs a handshake on revision {BATCH_REVISION}; send each message by itself"
        )),
        Ok(all) if !(1..=MAX_BATCH_MESSAGES).contains(&all.len()) => {
            refuse(&format!("a batch holds 1 to {MAX_BATCH_MESSAGES} messages"))
        }
        Ok(all) => Ok(all.iter().map(Value::to_string).collect()),
    })
}

/// The message, or the answer that says why it is none.
pub(super) fn parse(text: &[u8]) -> Result<ClientJsonRpcMessage, Value> {
    // rmcp would try thirteen other kinds of request first, and word an error for each.
    if let Ok(JsonRpcRequest::<CallToolRequest> { id, request, .. }) = serde_json::from_slice(text)
    {
        return Ok(ClientJsonRpcMessage::request(request.into(), id));
    }
    serde_json::from_slice(text).map_err(|error| match error.is_data() {
        true => error_for(text, INVALID_REQUEST, "not a JSON-RPC 2.0 message"),
        false => error_for(text, PARSE_ERROR, &format!("not valid JSON: {error}")),
    })
}

pub(super) fn error_for(request: &[u8], code: i32, cause: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id_of(request), "error": { "code": code, "message": cause } })
}

/// The id of a broken request, if it stands before the fault, so that its caller does not wait on.
fn id_of(line: &[u8]) -> Value {
    struct FirstId<'a>(&'a mut Value);
    impl<'de> serde::de::Visitor<'de> for FirstId<'_> {
        type Value = ();

        fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
            out.write_str("a request")
        }

        fn visit_map<M: serde::de::MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
            while map.next_key::<String>()?.is_some_and(|key| key != "id") {
                map.next_value::<serde::de::IgnoredAny>()?;
            }
            map.next_value().map(|id| *self.0 = id)
        }
    }
    let mut id = Value::Null;
    let _ = serde::Deserializer::deserialize_map(
        &mut serde_json::Deserializer::from_slice(line),
        FirstId(&mut id),
    );
    if id.is_string() || id.is_number() { id } else { Value::Null }
}
