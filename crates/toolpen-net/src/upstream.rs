//! The proxy that the host itself is told to use. It resolves names, so addresses go unchecked.

use std::io;

use hyper::{Uri, http::uri::Scheme};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use toolpen_policy::network::Endpoint;

use crate::dial::{ConnectionKind, Peer, first_to_answer, resolve};

const MAX_HEAD_BYTES: usize = 16 << 10;

/// What `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` say, in either letter case.
pub struct Upstream(Matcher);

impl Upstream {
    /// From this process's variables.
    pub fn of_host() -> Self {
        Self(Matcher::from_env())
    }

    /// The URL of the proxy for a public host, without its login.
    pub fn url(&self) -> Option<String> {
        let to = Endpoint::parse("public.invalid", 443).ok()?;
        let proxy = self
            .proxy_for(&to, ConnectionKind::Tunnel)
            .or(self.proxy_for(&to, ConnectionKind::Request));
        proxy.map(|proxy| proxy.uri().to_string().trim_end_matches('/').to_owned())
    }

    pub(crate) fn proxy_for(&self, to: &Endpoint, kind: ConnectionKind) -> Option<Intercept> {
        let scheme = if kind == ConnectionKind::Request { "http" } else { "https" };
        let url: Uri = format!("{scheme}://{to}/").parse().ok()?;
        self.0.intercept(&url).filter(|_| !to.host.is_loopback())
    }
}

pub(crate) async fn connect(
    proxy: &Intercept,
    to: &Endpoint,
    kind: ConnectionKind,
) -> Result<(TcpStream, Peer), String> {
    let url = proxy.uri();
    let through = async {
        if url.scheme() != Some(&Scheme::HTTP) {
            return Err(io::Error::other(
                "toolpen speaks only to one whose URL starts with http://",
            ));
        }
        let addresses = resolve(url.host().unwrap_or_default().trim_matches(['[', ']'])).await?;
        let mut stream = first_to_answer(&addresses, url.port_u16().unwrap_or(80)).await?;
        if kind == ConnectionKind::Request {
            return Ok((stream, Peer::Proxy(proxy.basic_auth().cloned())));
        }
        tunnel(&mut stream, proxy, to).await.map(|()| (stream, Peer::Server))
    };
    through.await.map_err(|why| format!("the host's own proxy, {url}, failed: {why}"))
}

async fn tunnel(stream: &mut TcpStream, proxy: &Intercept, to: &Endpoint) -> io::Result<()> {
    let login = proxy.basic_auth().and_then(|login| login.to_str().ok());
    let login = login.map(|it| format!("Proxy-Authorization: {it}\r\n")).unwrap_or_default();
    let request = format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{login}\r\n");
    stream.write_all(request.as_bytes()).await?;
    // Byte by byte, since a server that speaks first may be right behind the head.
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if head.len() == MAX_HEAD_BYTES {
            return Err(io::Error::other("its answer has no end"));
        }
        head.push(stream.read_u8().await?);
    }
    let code = head.split(u8::is_ascii_whitespace).nth(1).and_then(|it| str::from_utf8(it).ok());
    match code.and_then(|code| code.parse::<u16>().ok()) {
        Some(200..300) => Ok(()),
        Some(code) => Err(io::Error::other(format!("it answered with status {code}"))),
        None => Err(io::Error::other("its answer is not HTTP")),
    }
}
