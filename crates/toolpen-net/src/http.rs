//! What the proxy and the credential routes share, as servers that pass requests on.

use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::{
    HeaderMap, Response, StatusCode,
    body::{Bytes, Incoming},
    ext::ReasonPhrase,
    header::{self, HeaderValue},
    server::conn::http1::Builder,
};
use hyper_util::rt::TokioTimer;

/// For a request's head, and for a connection that is kept alive between requests.
const HEAD_TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// They describe one connection, and so are not passed on.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];
/// They say where the body ends. Without them, hyper would send a GET on with no body at all.
const FRAMING: [&str; 2] = ["content-length", "transfer-encoding"];

/// The server's reply, or toolpen's own.
pub(crate) type Reply<B = Incoming> = Response<Either<B, Full<Bytes>>>;

pub(crate) fn server() -> Builder {
    let mut builder = Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME_LIMIT);
    builder.max_buf_size(MAX_HEAD_BYTES).preserve_header_case(true).auto_date_header(false);
    builder.half_close(true);
    builder
}

pub(crate) fn drop_hop_by_hop(headers: &mut HeaderMap) {
    // The chunks decide, and passing both on would let the next hop read the body differently.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|it| it.to_str().ok());
    let listed: Vec<_> =
        listed.flat_map(|it| it.split(',')).map(|it| it.trim().to_ascii_lowercase()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        if !FRAMING.contains(&name) {
            headers.remove(name);
        }
    }
}

/// The reason is in the status line too, since that is all that most programs show of a CONNECT.
pub(crate) fn refusal<B>(status: StatusCode, why: &str) -> Reply<B> {
    let text = format!("toolpen: {why}");
    let phrase: String = text.chars().map(|c| if c.is_ascii_graphic() { c } else { ' ' }).collect();
    let mut reply = Response::new(Either::Right(Full::from(text + "\n")));
    *reply.status_mut() = status;
    let headers = reply.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    if let Ok(phrase) = ReasonPhrase::try_from(phrase) {
        reply.extensions_mut().insert(phrase);
    }
    reply
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_header_that_frames_the_body_is_passed_on_and_none_about_the_connection() {
        for (given, kept) in [
            ("connection:X-Hop,close x-hop:1 x-kept:1 proxy-authorization:a", "x-kept"),
            ("transfer-encoding:chunked content-length:5", "transfer-encoding"),
            ("transfer-encoding:chunked connection:Transfer-Encoding", "transfer-encoding"),
            ("content-length:5 connection:Content-Length", "content-length"),
        ] {
            let pairs = given.split(' ').filter_map(|it| it.split_once(':'));
            let mut headers: HeaderMap = pairs
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                .collect();
            drop_hop_by_hop(&mut headers);
            assert_eq!(Vec::from_iter(headers.keys()), [kept], "{given}");
        }
    }

    #[test]
    fn a_reason_cannot_break_out_of_the_status_line() {
        let reply: Reply = refusal(StatusCode::FORBIDDEN, "a\r\nX: \u{1b}b");
        assert_eq!(
            reply.extensions().get::<ReasonPhrase>().unwrap().as_bytes(),
            b"toolpen: a  X:  b"
        );
    }
}
