//! Streamable HTTP: the token, and each handshake's lifetime, around rmcp's service.

mod batch;
mod cors;

use std::{
    convert::Infallible,
    env,
    net::{SocketAddr, ToSocketAddrs},
    sync::{Arc, OnceLock},
    time::Duration,
};

use http_body_util::{BodyExt, Full, LengthLimitError, Limited, combinators::BoxBody};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Body, Bytes, Incoming},
    header::{self, HeaderValue},
    http::request::Parts,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::{
    model::Extensions,
    transport::streamable_http_server::{
        SessionManager, StreamableHttpServerConfig, StreamableHttpService,
        session::local::LocalSessionManager,
    },
};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpSocket},
    time::{sleep, timeout},
};
use toolpen_policy::TOKEN_VARIABLE;

use super::{
    McpArgs, log,
    messages::{INVALID_REQUEST, parse},
    pool::{PooledSession, unguessable},
    server::Server,
};
use crate::{Fatal, limits::MAX_REQUEST_BYTES};

const PATH: &str = "/mcp";
const SESSION_HEADER: &str = "mcp-session-id";
const HANDLE_HEADER: &str = "toolpen-session";
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
/// For a request's head, and for a connection that is kept alive between requests.
const HEAD_TIME_LIMIT: Duration = Duration::from_secs(30);
const BODY_TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_HEAD_BYTES: usize = 64 << 10;

type Service = StreamableHttpService<Server, LocalSessionManager>;
type Reply = Response<BoxBody<Bytes, Infallible>>;

/// What the handler needs to know of one HTTP request.
#[derive(Clone)]
pub(super) struct Exchange {
    /// From the `Toolpen-Session` header.
    pub handle: Option<String>,
    /// Where `initialize` leaves the session that it has opened.
    pub opened: Arc<OnceLock<Arc<PooledSession>>>,
}

impl Exchange {
    pub(super) fn of(extensions: &Extensions) -> Option<&Self> {
        extensions.get::<Parts>()?.extensions.get()
    }
}

pub(super) struct Listener {
    socket: TcpListener,
    token: String,
    token_is_new: bool,
}

impl Listener {
    /// A bare port is on the loopback.
    pub(super) fn bind(address: &str) -> Result<Self, Fatal> {
        let bind = || {
            let address = match address.trim_start_matches(':').parse::<u16>() {
                Ok(port) => SocketAddr::from(([127, 0, 0, 1], port)),
                Err(_) => {
                    let found = address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
                    found.ok_or(std::io::ErrorKind::NotFound)?
                }
            };
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(1024)
        };
        let socket = bind().map_err(|error| {
            format!("--http {address:?}: {error}; give a free port, or an address such as 127.0.0.1:8750")
        })?;
        let given = env::var_os(TOKEN_VARIABLE).unwrap_or_default();
        let given = given.to_string_lossy();
        let given = toolpen_policy::text::without_bom(&given).trim();
        if !given.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("{TOKEN_VARIABLE} must be ASCII, without spaces").into());
        }
        let token = if given.is_empty() { unguessable()? } else { given.to_owned() };
        Ok(Self { socket, token, token_is_new: given.is_empty() })
    }

    pub(super) async fn serve(self, server: Server, args: &McpArgs) -> Result<(), Fatal> {
        let address = self.socket.local_addr()?;
        let guarded = Arc::new(GuardedService::new(server, &self.token, address, args)?);
        if !address.ip().is_loopback() {
            log::say(
                "this address is not the loopback, and the token travels in the clear; put TLS in front",
            );
        }
        if self.token_is_new {
            log::say(&format!("{TOKEN_VARIABLE} is not set, so the token is {}", self.token));
        }
        log::say(&format!("listening on http://{address}{PATH}"));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME_LIMIT);
        builder.max_buf_size(MAX_HEAD_BYTES);
        loop {
            let Ok((stream, _)) = self.socket.accept().await else {
                // Out of descriptors, until a connection ends.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            let (_, guarded) = (stream.set_nodelay(true), Arc::clone(&guarded));
            let answer = service_fn(move |request| {
                let guarded = Arc::clone(&guarded);
                async move { Ok::<_, Infallible>(guarded.answer(request).await) }
            });
            tokio::spawn(builder.serve_connection(TokioIo::new(stream), answer));
        }
    }
}

struct GuardedService {
    service: Service,
    handshakes: Arc<LocalSessionManager>,
    token: String,
}

impl GuardedService {
    fn new(
        server: Server,
        token: &str,
        address: SocketAddr,
        args: &McpArgs,
    ) -> Result<Self, Fatal> {
        let own = Some(address.to_string()).filter(|_| !address.ip().is_unspecified());
        let hosts = LOOPBACK_NAMES.map(str::to_owned).into_iter().chain(own);
        let origins = LOOPBACK_NAMES.iter().map(|name| Ok(format!("http://{name}:*")));
        let origins = origins.chain(args.allow_origin.iter().map(|it| with_port(it)));
        let config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(hosts.chain(args.allow_host.iter().cloned()))
            .with_allowed_origins(origins.collect::<Result<Vec<_>, _>>()?)
            .with_max_request_body_bytes(MAX_REQUEST_BYTES)
            .with_json_response(true)
            // Streams are not resumed, and older clients trip over the empty event that offers it.
            .with_sse_retry(None);
        let mut handshakes = LocalSessionManager::default();
        // Such a session lasts as long as its sandbox, which has the idle timeout.
        (handshakes.session_config.keep_alive, handshakes.session_config.sse_retry) = (None, None);
        let handshakes = Arc::new(handshakes);
        let for_each_client = move || Ok(server.for_another_client());
        let service = StreamableHttpService::new(for_each_client, Arc::clone(&handshakes), config);
        Ok(Self { service, handshakes, token: token.to_owned() })
    }

    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let (parts, body) = request.into_parts();
        let Some(origin) = parts.headers.get(header::ORIGIN).cloned() else {
            return self.answer_with_token(parts, body).await;
        };
        let is_allowed = self.allows_origin(&parts).await;
        let mut reply = match (cors::preflight(&parts), is_allowed) {
            (Some(reply), true) => reply,
            (Some(_), false) => refusal(
                StatusCode::FORBIDDEN,
                "this origin or host may not call; see --allow-origin and --allow-host",
            ),
            (None, _) => self.answer_with_token(parts, body).await,
        };
        cors::share(&mut reply, is_allowed.then_some(origin));
        reply
    }

    /// rmcp is the one judge. It checks the host and the origin before it turns down the method.
    async fn allows_origin(&self, parts: &Parts) -> bool {
        let mut probe = Request::from_parts(parts.clone(), Full::new(Bytes::new()));
        *probe.method_mut() = Method::OPTIONS;
        self.service.handle(probe).await.status() == StatusCode::METHOD_NOT_ALLOWED
    }

    async fn answer_with_token(&self, mut parts: Parts, body: Incoming) -> Reply {
        if !self.admits(parts.headers.get(header::AUTHORIZATION)) {
            let why = format!("send `Authorization: Bearer` and the server's {TOKEN_VARIABLE}");
            let mut reply = refusal(StatusCode::UNAUTHORIZED, &why);
            reply
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return reply;
        } else if parts.uri.path().trim_end_matches('/') != PATH {
            return refusal(StatusCode::NOT_FOUND, &format!("MCP is served at {PATH}"));
        }
        let body = match read(body).await {
            Ok(body) => body,
            Err(reply) => return reply,
        };
        let handle = parts.headers.get(HANDLE_HEADER);
        let handle = handle.map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
        let opened = Arc::default();
        parts.extensions.insert(Exchange { handle, opened: Arc::clone(&opened) });
        if parts.method == Method::POST
            && let Some(reply) = batch::answer(&self.service, &parts, &body).await
        {
            return reply;
        }
        let is_first = !parts.headers.contains_key(SESSION_HEADER);
        let is_delete = parts.method == Method::DELETE;
        let mut reply =
            self.service.handle(Request::from_parts(parts, Full::new(body.clone()))).await;
        // rmcp says this of a body that it cannot parse, in plain text.
        if let (true, Some(error)) = (reply.status().is_client_error(), broken(&reply, &body)) {
            return json_reply(StatusCode::BAD_REQUEST, &error);
        }
        // The official Python client takes rmcp's 202 for a failure.
        if is_delete && reply.status() == StatusCode::ACCEPTED {
            *reply.status_mut() = StatusCode::NO_CONTENT;
        }
        if is_first {
            self.tie(&reply, opened.get().cloned());
        }
        reply
    }

    /// Ends a handshake's session with its sandbox, so that the client learns of it by a 404.
    fn tie(&self, reply: &Reply, pooled: Option<Arc<PooledSession>>) {
        let Some(id) = reply.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok()) else {
            return;
        };
        let (id, handshakes) = (id.into(), Arc::clone(&self.handshakes));
        tokio::spawn(async move {
            if let Some(pooled) = pooled {
                pooled.closed().await;
            }
            let _ = handshakes.close_session(&id).await;
        });
    }

    /// Takes as long wherever a wrong token differs.
    fn admits(&self, authorization: Option<&HeaderValue>) -> bool {
        let words = authorization.and_then(|it| it.to_str().ok()?.split_once(' '));
        let Some((_, given)) = words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return false;
        };
        constant_time_eq::constant_time_eq(given.trim().as_bytes(), self.token.as_bytes())
    }
}

async fn read(body: Incoming) -> Result<Bytes, Reply> {
    let too_large = || {
        let why = format!("a request may be {} MiB at most", MAX_REQUEST_BYTES >> 20);
        refusal(StatusCode::PAYLOAD_TOO_LARGE, &why)
    };
    if body.size_hint().lower() > MAX_REQUEST_BYTES as u64 {
        return Err(too_large());
    }
    match timeout(BODY_TIME_LIMIT, Limited::new(body, MAX_REQUEST_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(refusal(StatusCode::BAD_REQUEST, &error.to_string())),
        Err(_) => Err(refusal(StatusCode::REQUEST_TIMEOUT, "the body took too long")),
    }
}

/// The JSON-RPC error for a body that was refused because it is no message.
fn broken(reply: &Reply, body: &[u8]) -> Option<serde_json::Value> {
    let is_about_the_body = [StatusCode::UNSUPPORTED_MEDIA_TYPE, StatusCode::BAD_REQUEST];
    let is_plain =
        reply.headers().get(header::CONTENT_TYPE).is_none_or(|it| it != "application/json");
    (is_plain && is_about_the_body.contains(&reply.status()) && !body.is_empty())
        .then(|| parse(body).err())?
}

/// rmcp takes an origin without a port to mean every port.
fn with_port(origin: &str) -> Result<String, String> {
    let url = origin.trim_end_matches('/');
    match url.split_once("://") {
        Some((_, host)) if host.rsplit(']').next().is_some_and(|it| it.contains(':')) => {
            Ok(url.into())
        }
        Some(("https", _)) => Ok(format!("{url}:443")),
        Some(("http", _)) => Ok(format!("{url}:80")),
        _ => Err(format!(
            "--allow-origin {origin:?} is no origin; write it as https://app.example.com"
        )),
    }
}

fn refusal(status: StatusCode, why: &str) -> Reply {
    let error = json!({ "code": INVALID_REQUEST, "message": why });
    json_reply(status, &json!({ "jsonrpc": "2.0", "id": null, "error": error }))
}

fn json_reply(status: StatusCode, body: &serde_json::Value) -> Reply {
    let mut reply = Response::new(Full::from(body.to_string()).boxed());
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}
