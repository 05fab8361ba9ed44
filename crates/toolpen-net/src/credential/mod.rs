//! Credential routes: a local HTTP server that passes requests to one service, with the secret added.
//!
//! The secret goes only into requests that the policy allows, over a connection to the credential's
//! own host. No redirect is followed here, and what comes back has the secret masked.

mod caller;
mod reply;
mod rewrite;
mod secret;

use std::{convert::Infallible, error::Error, net::SocketAddr, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use constant_time_eq::constant_time_eq;
use http_body_util::Either;
use hyper::{
    HeaderMap, Request, Response, StatusCode, Version,
    body::Incoming,
    client::conn::http1::{self, SendRequest},
    header::{self, HeaderValue},
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Mutex,
};
use toolpen_policy::network::Credential;

use self::rewrite::Rewritten;
pub use self::secret::Secret;
use crate::{
    Dialer, Route,
    connect::ConnectionKind,
    http::{self, Reply, drop_hop_by_hop, refusal},
    ports::accept,
    tls::Tls,
};

/// With these, some servers would act on another method, path or host than the one that was judged.
const OVERRIDES: [&str; 9] = [
    "forwarded",
    "x-forwarded-host",
    "x-forwarded-prefix",
    "x-host",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

type Failure = Box<dyn Error + Send + Sync>;

/// One credential, as commands are told of it.
pub struct CredentialRoute {
    /// The service, and the requests that it may be sent.
    pub credential: Credential,
    /// Where commands find the route. Paths there are the service's own.
    pub address: SocketAddr,
    /// The stand-in that each request must have in some header.
    pub token: String,
    /// Whether other users of the host can connect to `address`.
    pub is_shared: bool,
    /// In a reply whose `Content-Type` holds one of these, links to the service lead to the route.
    pub link_types: Vec<&'static str>,
    /// The path of an npm registry. Before version 11, npm puts it twice before a download's.
    pub doubled_path: Option<String>,
}

struct Server {
    route: CredentialRoute,
    secret: Secret,
    dialer: Arc<Dialer>,
    tls: Tls,
}

impl CredentialRoute {
    /// What stands in for the scheme and the authority of the service.
    pub fn site(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Each connection to `listener` keeps one of its own to the service.
    pub async fn serve(self, listener: TcpListener, secret: Secret, dialer: Arc<Dialer>) {
        let server = Arc::new(Server { route: self, secret, dialer, tls: Tls::default() });
        loop {
            tokio::spawn(Arc::clone(&server).attend(accept(&listener).await));
        }
    }

    fn undouble<'p>(&self, path: &'p str) -> &'p str {
        let doubled = self.doubled_path.as_deref();
        let rest = doubled.and_then(|it| path.strip_prefix(it).filter(|rest| rest.starts_with(it)));
        rest.unwrap_or(path)
    }
}

impl Server {
    async fn attend(self: Arc<Self>, client: TcpStream) {
        // The stand-in alone would not do, since a command line shows it to every user.
        if self.route.is_shared && !caller::is_this_user(&client).await {
            return;
        }
        let (server, kept) = (&self, &Mutex::new(None));
        let answer = service_fn(|request| async move {
            Ok::<_, Infallible>(server.answer(request, &mut *kept.lock().await).await)
        });
        let _ = http::server().serve_connection(TokioIo::new(client), answer).await;
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        kept: &mut Option<SendRequest<Incoming>>,
    ) -> Reply<Rewritten> {
        let credential = &self.route.credential;
        if !take_token(request.headers_mut(), &self.route.token) {
            let why = "this route needs its stand-in token, in any header";
            return refusal(StatusCode::UNAUTHORIZED, why);
        }
        let path = self.route.undouble(request.uri().path());
        let path = match credential.check(request.method().as_str(), path) {
            Ok(path) => path,
            Err(denial) => {
                self.dialer.observer.refused(Route::Credential, &denial);
                return refusal(StatusCode::FORBIDDEN, &denial.to_string());
            }
        };
        let upgrade = request.headers().get(header::UPGRADE).map(HeaderValue::as_bytes);
        if upgrade.is_some_and(|it| it.eq_ignore_ascii_case(b"websocket")) {
            return refusal(StatusCode::NOT_IMPLEMENTED, "a route carries no WebSocket");
        }
        let response = self.pass_on(request, &path, kept).await;
        match response.and_then(|it| reply::clean(it, &self.route, &self.secret)) {
            Ok(response) => response.map(Either::Left),
            Err(why) => refusal(StatusCode::BAD_GATEWAY, &format!("{}: {why}", credential.site)),
        }
    }

    async fn pass_on(
        &self,
        mut request: Request<Incoming>,
        path: &str,
        kept: &mut Option<SendRequest<Incoming>>,
    ) -> Result<Response<Incoming>, Failure> {
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() = format!("{path}{query}").parse()?;
        *request.version_mut() = Version::HTTP_11;
        let headers = request.headers_mut();
        drop_hop_by_hop(headers);
        OVERRIDES.into_iter().chain(["expect"]).for_each(|name| _ = headers.remove(name));
        let authority = self.route.credential.site.rsplit('/').next().unwrap_or_default();
        headers.insert(header::HOST, authority.parse()?);
        // The secret could not be found in a compressed reply.
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        self.secret.add_to(headers);

        if let Some(sender) = kept
            && sender.ready().await.is_ok()
        {
            match sender.try_send_request(request).await {
                Ok(response) => return Ok(response),
                Err(mut error) => {
                    request = error.take_message().ok_or_else(|| error.into_error())?
                }
            }
        }
        Ok(kept.insert(self.connect().await?).send_request(request).await?)
    }

    async fn connect(&self) -> Result<SendRequest<Incoming>, Failure> {
        let credential = &self.route.credential;
        let to = credential.endpoint();
        let (link, _) = self.dialer.dial(Route::Credential, &to, ConnectionKind::Tunnel).await?;
        if !credential.is_secure() {
            return handshake(link).await;
        }
        handshake(self.tls.secure(link, &to).await?).await
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<SendRequest<Incoming>, Failure> {
    let mut builder = http1::Builder::new();
    let (sender, connection) =
        builder.preserve_header_case(true).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// Removes the headers that hold `token`, as a word or in a Basic login. Says if there was one.
fn take_token(headers: &mut HeaderMap, token: &str) -> bool {
    let is_in = |text: &[u8]| {
        text.split(|it| b" :=".contains(it)).any(|word| constant_time_eq(word, token.as_bytes()))
    };
    let holds_it = |value: &[u8]| {
        let login = value.strip_prefix(b"Basic ").and_then(|it| BASE64_STANDARD.decode(it).ok());
        is_in(value) || login.is_some_and(|it| is_in(&it))
    };
    let holders = headers.iter().filter(|(_, value)| holds_it(value.as_bytes()));
    let names = Vec::from_iter(holders.map(|(name, _)| name.clone()));
    names.iter().for_each(|name| _ = headers.remove(name));
    !names.is_empty()
}

#[cfg(test)]
#[test]
fn the_stand_in_is_taken_from_any_header_and_only_whole() {
    for (value, is_taken) in [
        ("stand-in", true),
        ("Bearer stand-in", true),
        ("Token token=stand-in", true),
        (&format!("Basic {}", BASE64_STANDARD.encode("me:stand-in")), true),
        ("Bearer stand-i", false),
        ("Bearer stand-ins", false),
        ("", false),
    ] {
        let mut headers = HeaderMap::from_iter([(header::FROM, value.parse().unwrap())]);
        assert_eq!(
            (take_token(&mut headers, "stand-in"), headers.is_empty()),
            (is_taken, is_taken)
        );
    }
}
