//! One GET, on a connection of its own.

use std::{error::Error, pin::pin};

use base64::{Engine, prelude::BASE64_STANDARD};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::{
    Request, Response,
    body::{Body, Bytes, Incoming},
    client::conn::http1,
    header,
};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite};
use toolpen_policy::network::Endpoint;
use url::{Position, Url};

use super::content::{MAX_PAGE_BYTES, Page, too_large};
use crate::{
    Dialer, Route,
    connect::{ConnectionKind, Peer},
    tls::Tls,
};

const USER_AGENT: &str = concat!("toolpen/", env!("CARGO_PKG_VERSION"));
const ACCEPT: &str = "text/markdown, text/html;q=0.9, text/plain;q=0.8, */*;q=0.5";

pub(super) enum Answer {
    /// To this `Location`.
    Moved(String),
    Page(Page),
}

pub(super) async fn get(
    dialer: &Dialer,
    tls: &Tls,
    url: &Url,
    to: &Endpoint,
) -> Result<Answer, String> {
    let is_secure = url.scheme() == "https";
    let kind = if is_secure { ConnectionKind::Tunnel } else { ConnectionKind::Request };
    let dialled = dialer.dial(Route::Url, to, kind).await;
    let (link, peer) = dialled.map_err(|why| why.to_string())?;
    let request = request(url, to, peer).map_err(|why| format!("it cannot be asked for: {why}"))?;
    if is_secure {
        ask(tls.secure(link, to).await?, request).await
    } else {
        ask(link, request).await
    }
}

fn request(url: &Url, to: &Endpoint, peer: Peer) -> hyper::http::Result<Request<Empty<Bytes>>> {
    // The server, and an upstream proxy, are told the host that was judged.
    let host = if url.port().is_some() { to.to_string() } else { to.host.to_string() };
    let mut target = url[Position::BeforePath..Position::AfterQuery].to_owned();
    let mut request = Request::builder()
        .header(header::HOST, &host)
        .header(header::USER_AGENT, USER_AGENT)
        .header(header::ACCEPT, ACCEPT)
        .header(header::ACCEPT_ENCODING, "gzip");
    if !url.username().is_empty() || url.password().is_some() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
        request = request.header(header::AUTHORIZATION, format!("Basic {login}"));
    }
    if let Peer::Proxy(login) = peer {
        target = format!("http://{host}{target}");
        if let Some(login) = login {
            request = request.header(header::PROXY_AUTHORIZATION, login);
        }
    }
    request.uri(target).body(Empty::new())
}

async fn ask(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Empty<Bytes>>,
) -> Result<Answer, String> {
    let handshake = http1::handshake(TokioIo::new(stream)).await;
    let (mut sender, connection) = handshake.map_err(|why| broken(&why))?;
    let mut answer =
        pin!(async { read(sender.send_request(request).await.map_err(|why| broken(&why))?).await });
    // The connection has no task of its own, which would outlive a cancelled fetch.
    tokio::select! {
        answer = &mut answer => return answer,
        _ = connection => {}
    }
    answer.await
}

async fn read(response: Response<Incoming>) -> Result<Answer, String> {
    let (head, body) = response.into_parts();
    let header = |name| Some(String::from_utf8_lossy(head.headers.get(name)?.as_bytes()).into());
    match (head.status.as_u16(), header(header::LOCATION)) {
        (301..=303 | 307 | 308, Some(location)) => return Ok(Answer::Moved(location)),
        (200..=299, _) => {}
        (code, _) => {
            let name = head.status.canonical_reason().unwrap_or("unknown");
            return Err(format!("the server answered with status {code} ({name})"));
        }
    }
    let (kind, coding) = (header(header::CONTENT_TYPE), header(header::CONTENT_ENCODING));
    let mut page = Page::announced(&kind.unwrap_or_default(), &coding.unwrap_or_default())?;
    if body.size_hint().lower() > MAX_PAGE_BYTES as u64 {
        return Err(too_large());
    }
    let mut body = Limited::new(body, MAX_PAGE_BYTES);
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => page.bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Err(why) if why.is::<LengthLimitError>() => return Err(too_large()),
            Err(why) => return Err(broken(&*why)),
        }
    }
    Ok(Answer::Page(page))
}

fn broken(why: &dyn Error) -> String {
    format!("the server's answer is broken: {}", why.source().unwrap_or(why))
}
