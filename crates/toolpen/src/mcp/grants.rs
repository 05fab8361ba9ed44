//! Grants over MCP: the tool `request_access`, by elicitation, and the requests for programs.

use std::time::Duration;

use rmcp::{
    ErrorData,
    model::{
        CallToolRequestParams, ClientResult, ElicitRequest, InputRequest, InputRequiredResult,
    },
    service::PeerRequestOptions,
};
use serde_json::{Value, json};
use toolpen_runtime::{AccessRequest, Grant, Session};

use super::{server::Context, waiting::attend};

pub(super) const TOOL: &str = "request_access";
/// The first revision in which a server sends no requests. Its question is a result, and the client
/// repeats the call with the answer.
const QUESTION_AS_RESULT_SINCE: &str = "2026-07-28";
/// The question's key in such a result, and the answer's in the next call.
const QUESTION: &str = "grant";
const TIME_TO_ANSWER: Duration = Duration::from_secs(600);

/// What a call of the tool has come to.
pub(super) enum Asked {
    Result(Value),
    Question(InputRequiredResult),
}

pub(super) async fn request_access(
    session: &Session,
    call: CallToolRequestParams,
    context: &Context,
) -> Result<Asked, ErrorData> {
    if let Some(id) = call.request_state {
        let answer = call.input_responses.and_then(|mut all| all.remove(QUESTION));
        let is_approved = answer.is_some_and(|answer| answer["action"] == "accept");
        return attend(context, session.answer_request(&id, is_approved)).await.map(Asked::Result);
    }
    let request = match session.consider_request(call.arguments.unwrap_or_default().into()).await {
        Ok(request) => request,
        Err(result) => return Ok(Asked::Result(result)),
    };
    let elicitation = context.client_capabilities().and_then(|it| it.elicitation);
    let Some(question) =
        question(&request).filter(|_| elicitation.is_some_and(|it| it.supports_form()))
    else {
        return Ok(Asked::Result(session.withdraw_request(&request)));
    };
    if context.protocol_version().is_some_and(|it| it.as_str() >= QUESTION_AS_RESULT_SINCE) {
        let questions = [(QUESTION.to_owned(), InputRequest::Elicitation(question))].into();
        return Ok(Asked::Question(InputRequiredResult::new(Some(questions), Some(request.id))));
    }
    let ask = async {
        let options = PeerRequestOptions::with_timeout(TIME_TO_ANSWER);
        let answer = match context.peer.send_request_with_option(question.into(), options).await {
            Ok(sent) => sent.await_response().await.ok(),
            Err(_) => None,
        };
        let accepts = |answer: ClientResult| json!(answer)["action"] == "accept";
        session.answer_request(&request.id, answer.is_some_and(accepts)).await
    };
    attend(context, ask).await.map(Asked::Result)
}

/// A form without fields: to accept it is to say yes.
fn question(request: &AccessRequest) -> Option<ElicitRequest> {
    let form = json!({ "type": "object", "properties": {} });
    let params = json!({ "mode": "form", "message": request.prompt, "requestedSchema": form });
    serde_json::from_value(params).ok().map(ElicitRequest::new)
}

/// `toolpen/allow`, and the two halves of the tool for a program that asks the person itself.
pub(super) async fn for_program(session: &Session, method: &str, params: Value) -> Value {
    match method {
        "toolpen/request_access" => match session.consider_request(params).await {
            Ok(request) => json!({ "request": request }),
            Err(result) => result,
        },
        "toolpen/answer" => {
            let id = params["id"].as_str().unwrap_or_default();
            session.answer_request(id, params["approved"] == true).await
        }
        _ => {
            let port = params["target"].as_i64().map(|port| port.to_string());
            let target = params["target"].as_str().or(port.as_deref()).unwrap_or_default();
            let grant = Grant::parse(params["access"].as_str().unwrap_or_default(), target);
            match async { session.allow(grant?).await }.await {
                Ok(granted) => json!(granted),
                Err(error) => json!({ "error": error.to_string() }),
            }
        }
    }
}
