//! The HTTP proxy: CONNECT for TLS, which is never opened, and whole URLs for plain HTTP.

use std::{sync::Arc, time::Instant};

use constant_time_eq::constant_time_eq;
use http_body_util::{Either, Full};
use hyper::{
    Method, Request, Response, StatusCode, Uri, Version,
    body::Incoming,
    client,
    header::{self, HeaderValue},
    http::uri::Scheme,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
};
use toolpen_policy::network::Endpoint;

use crate::{
    DialError, Dialer, Route,
    connect::{ConnectionKind, Peer},
    http::{self, Reply, drop_hop_by_hop, refusal},
    observer::MeteredStream,
    ports::accept,
    relay::relay,
    repeats::Repeats,
};

/// Serves a sandbox's commands.
pub struct Proxy {
    /// The way out.
    pub dialer: Arc<Dialer>,
    /// The `Proxy-Authorization` that each request must have, where others can reach the port.
    pub login: Option<String>,
}

impl Proxy {
    /// Each connection has a task of its own, so a stalled one holds up no other.
    pub async fn serve(self, listener: TcpListener) {
        let (proxy, repeats) = (Arc::new(self), Arc::<Mutex<Repeats>>::default());
        loop {
            let (client, proxy) = (accept(&listener).await, Arc::clone(&proxy));
            let repeats = Arc::clone(&repeats);
            let answer = service_fn(move |request| {
                let (proxy, repeats) = (Arc::clone(&proxy), Arc::clone(&repeats));
                async move { proxy.answer_or_hang_up(request, &repeats).await }
            });
            let connection = http::server().serve_connection(TokioIo::new(client), answer);
            tokio::spawn(connection.with_upgrades());
        }
    }

    /// An error closes the connection.
    async fn answer_or_hang_up(
        &self,
        request: Request<Incoming>,
        repeats: &Mutex<Repeats>,
    ) -> Result<Reply, &'static str> {
        let tunnel_to = (request.method() == Method::CONNECT).then(|| request.uri().to_string());
        let reply = self.answer(request).await;
        let Some(target) = tunnel_to.filter(|_| !reply.status().is_success()) else {
            return Ok(reply);
        };
        let should_answer = repeats.lock().should_answer(target, Instant::now());
        should_answer.then_some(reply).ok_or("asked too often")
    }

    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let given = request.headers().get(header::PROXY_AUTHORIZATION).map(HeaderValue::as_bytes);
        if self
            .login
            .as_ref()
            .is_some_and(|login| !constant_time_eq(login.as_bytes(), given.unwrap_or_default()))
        {
            let why = "this proxy needs the login in HTTPS_PROXY";
            let mut reply = refusal(StatusCode::PROXY_AUTHENTICATION_REQUIRED, why);
            let scheme = HeaderValue::from_static("Basic realm=\"toolpen\"");
            reply.headers_mut().insert(header::PROXY_AUTHENTICATE, scheme);
            return reply;
        }
        let (to, kind) = match destination(request.method(), request.uri()) {
            // A program may have looked the name up before it asked.
            Ok((to, kind)) => (self.dialer.stand_ins.reveal(to), kind),
            Err(why) => return refusal(StatusCode::BAD_REQUEST, &why),
        };
        match self.dialer.dial(Route::Proxy, &to, kind).await {
            Ok((link, _)) if kind == ConnectionKind::Tunnel => {
                tokio::spawn(tunnel(request, link));
                Response::new(Either::Right(Full::default()))
            }
            Ok((link, peer)) => pass_on(request, &to, link, peer).await.unwrap_or_else(|why| {
                refusal(StatusCode::BAD_GATEWAY, &format!("{to} gave no answer: {why}"))
            }),
            Err(DialError::Refused(denial)) => refusal(StatusCode::FORBIDDEN, &denial.to_string()),
            Err(DialError::Failed(why)) => refusal(StatusCode::BAD_GATEWAY, &why),
        }
    }
}

/// Where a request wants to go. Its `Host` header has no say.
pub(crate) fn destination(
    method: &Method,
    url: &Uri,
) -> Result<(Endpoint, ConnectionKind), String> {
    let authority = url.authority().and_then(|it| it.as_str().rsplit('@').next());
    match (authority, url.scheme()) {
        (Some(authority), None) if method == Method::CONNECT => {
            Ok((Endpoint::parse(authority, 443)?, ConnectionKind::Tunnel))
        }
        (Some(authority), Some(scheme)) if method != Method::CONNECT && *scheme == Scheme::HTTP => {
            Ok((Endpoint::parse(authority, 80)?, ConnectionKind::Request))
        }
        _ => {
            Err("this is a proxy: ask for a whole http:// URL, or CONNECT to HOST:PORT".to_owned())
        }
    }
}

async fn tunnel(request: Request<Incoming>, mut link: MeteredStream) -> Option<()> {
    let upgraded = hyper::upgrade::on(request).await.ok()?;
    let client = upgraded.downcast::<TokioIo<TcpStream>>().ok()?;
    // A client need not wait for the answer before it sends.
    link.write_all(&client.read_buf).await.ok()?;
    relay(client.io.inner(), &link).await;
    Some(())
}

async fn pass_on(
    mut request: Request<Incoming>,
    to: &Endpoint,
    link: MeteredStream,
    peer: Peer,
) -> Result<Reply, Box<dyn std::error::Error + Send + Sync>> {
    // The server, and an upstream proxy, are told the host that was judged, and no other.
    let host = if to.port == 80 { to.host.to_string() } else { to.to_string() };
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut target = format!("{}{query}", request.uri().path());
    let headers = request.headers_mut();
    drop_hop_by_hop(headers);
    headers.insert(header::HOST, host.parse()?);
    if let Peer::Proxy(login) = peer {
        headers.extend(login.map(|login| (header::PROXY_AUTHORIZATION, login)));
        target = format!("http://{host}{target}");
    }
    (*request.uri_mut(), *request.version_mut()) = (target.parse()?, Version::HTTP_11);

    let mut builder = client::conn::http1::Builder::new();
    let (mut sender, connection) =
        builder.preserve_header_case(true).handshake(TokioIo::new(link)).await?;
    tokio::spawn(connection);
    let mut response = sender.send_request(request).await?;
    drop_hop_by_hop(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    Ok(response.map(Either::Left))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_destination_is_the_host_of_the_request_line() {
        for (method, url, expected) in [
            ("CONNECT", "A.example:22", Some("a.example:22")),
            ("GET", "http://a.example/b.example", Some("a.example:80")),
            ("GET", "http://b.example:1@a.example:81/", Some("a.example:81")),
            ("POST", "http://0x7f.1/", Some("127.0.0.1:80")),
            ("GET", "/a.example", None),
            ("GET", "a.example:80", None),
            ("GET", "https://a.example/", None),
            ("CONNECT", "http://a.example/", None),
            ("CONNECT", "a.example:0", None),
        ] {
            let found = destination(&method.parse().unwrap(), &url.parse().unwrap());
            assert_eq!(found.ok().map(|(to, _)| to.to_string()).as_deref(), expected, "{url}");
        }
    }
}
