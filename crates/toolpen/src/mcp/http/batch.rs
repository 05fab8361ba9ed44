//! A batch, which rmcp does not take: each message goes to it alone, and the answers share a stream.

use futures_util::stream::select_all;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::{
    Request, StatusCode,
    body::Bytes,
    header::{self, HeaderValue},
    http::request::Parts,
};

use super::{Reply, SESSION_HEADER, Service, json_reply};
use crate::mcp::messages::{BATCH_REVISION, parse, split_batch};

/// `None` if `body` is not a batch.
pub(super) async fn answer(service: &Service, request: &Parts, body: &[u8]) -> Option<Reply> {
    // Later revisions must name themselves in this header.
    let revision = request.headers.get("mcp-protocol-version");
    let is_allowed = request.headers.contains_key(SESSION_HEADER)
        && revision.is_none_or(|revision| revision == BATCH_REVISION);
    let messages = match split_batch(body, is_allowed)? {
        Ok(messages) => messages,
        Err(refusal) => return Some(json_reply(StatusCode::BAD_REQUEST, &refusal)),
    };
    let mut streams = Vec::new();
    for message in messages {
        if let Err(refusal) = parse(message.as_bytes()) {
            streams.push(Full::from(format!("data: {refusal}\n\n")).boxed());
            continue;
        }
        let alone = Request::from_parts(request.clone(), Full::<Bytes>::from(message));
        let reply = service.handle(alone).await;
        match reply.status() {
            StatusCode::OK => streams.push(reply.into_body()),
            StatusCode::ACCEPTED => {}
            // It is about the headers, which all the messages share.
            _ => return Some(reply),
        }
    }
    let mut reply = Reply::default();
    if streams.is_empty() {
        *reply.status_mut() = StatusCode::ACCEPTED;
    } else {
        // Each frame is a whole event, so the streams may be interleaved.
        let events = select_all(streams.into_iter().map(BodyStream::new));
        *reply.body_mut() = BodyExt::boxed(StreamBody::new(events));
        let kind = HeaderValue::from_static("text/event-stream");
        reply.headers_mut().insert(header::CONTENT_TYPE, kind);
    }
    Some(reply)
}
