//! The proxy that the host itself is told to use. It resolves names, so addresses go unchecked.

#[cfg(test)]
mod tests;
mod variables;

use std::{env, io};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use toolpen_policy::network::{Endpoint, Host};

use self::variables::{Exemption, ProxyUrl};
use crate::connect::{ConnectionKind, Peer, first_to_answer, resolve};

const MAX_HEAD_BYTES: usize = 16 << 10;

/// What a variable names, or words for one that cannot be read. Nothing goes past such a one.
type Setting = Result<ProxyUrl, String>;

/// What `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` say, in either letter case.
pub struct Upstream {
    for_requests: Option<Setting>,
    for_tunnels: Option<Setting>,
    exemptions: Vec<Exemption>,
    unreadable_exemptions: Vec<String>,
}

impl Upstream {
    /// From this process's variables.
    pub fn of_host() -> Self {
        Self::read(|name| env::var_os(name).map(|it| it.to_string_lossy().into_owned()))
    }

    fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        // Under CGI, a client's `Proxy` header becomes this variable.
        let is_cgi = variable("REQUEST_METHOD").is_some();
        let first_set = |names: &[&'static str]| {
            let mut trusted = names.iter().filter(|name| !(is_cgi && **name == "HTTP_PROXY"));
            trusted
                .find_map(|name| Some((*name, variable(name).filter(|it| !it.trim().is_empty())?)))
        };
        let proxy = |upper, lower| {
            let (name, text) = first_set(&[upper, lower, "ALL_PROXY", "all_proxy"])?;
            // The text may hold a password.
            Some(ProxyUrl::parse(text.trim()).ok_or(format!("the unreadable value of {name}")))
        };
        let (_, list) = first_set(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
        let entries = || list.split(',').flat_map(str::split_whitespace);
        let unreadable = entries().filter(|it| Exemption::parse(it).is_none());
        Self {
            for_requests: proxy("HTTP_PROXY", "http_proxy"),
            for_tunnels: proxy("HTTPS_PROXY", "https_proxy"),
            exemptions: entries().filter_map(Exemption::parse).collect(),
            unreadable_exemptions: unreadable.map(str::to_owned).collect(),
        }
    }

    /// The URL of the proxy for a public host, without its login. Of two, one that cannot be used.
    pub fn url(&self) -> Option<String> {
        let to = Endpoint::parse("public.invalid", 443).ok()?;
        let kinds = [ConnectionKind::Tunnel, ConnectionKind::Request];
        let settings = kinds.into_iter().filter_map(|kind| self.proxy_for(&to, kind));
        settings.min_by_key(|it| usable(it).is_some()).map(describe)
    }

    /// Names the entries of `NO_PROXY` that exempt nothing, if there is a proxy to be exempt from.
    pub fn warning(&self) -> Option<String> {
        let has_proxy = self.for_requests.is_some() || self.for_tunnels.is_some();
        (has_proxy && !self.unreadable_exemptions.is_empty()).then(|| {
            format!(
                "{:?} in NO_PROXY match no host; write a name, \"*.name\", an address or a range \
                 such as \"10.0.0.0/8\"",
                self.unreadable_exemptions
            )
        })
    }

    pub(crate) fn proxy_for(&self, to: &Endpoint, kind: ConnectionKind) -> Option<&Setting> {
        let is_exempt = to.host.is_loopback() || self.exemptions.iter().any(|it| it.covers(to));
        let setting = match kind {
            ConnectionKind::Request => &self.for_requests,
            ConnectionKind::Tunnel => &self.for_tunnels,
        };
        setting.as_ref().filter(|_| !is_exempt)
    }
}

fn usable(setting: &Setting) -> Option<&ProxyUrl> {
    setting.as_ref().ok().filter(|proxy| proxy.scheme == "http")
}

fn describe(setting: &Setting) -> String {
    setting.as_ref().map_or_else(String::clone, ProxyUrl::to_string)
}

pub(crate) async fn connect(
    setting: &Setting,
    to: &Endpoint,
    kind: ConnectionKind,
) -> Result<(TcpStream, Peer), String> {
    let through = async {
        let unusable = || io::Error::other("toolpen speaks only to one such as http://HOST:PORT");
        let proxy = usable(setting).ok_or_else(unusable)?;
        let addresses = match &proxy.at.host {
            Host::Name(name) => resolve(name).await?,
            Host::Address(address) => vec![*address],
        };
        let mut stream = first_to_answer(&addresses, proxy.at.port).await?;
        if kind == ConnectionKind::Request {
            return Ok((stream, Peer::Proxy(proxy.login.clone())));
        }
        tunnel(&mut stream, proxy, to).await.map(|()| (stream, Peer::Server))
    };
    through
        .await
        .map_err(|why| format!("the host's own proxy, {}, failed: {why}", describe(setting)))
}

async fn tunnel(stream: &mut TcpStream, proxy: &ProxyUrl, to: &Endpoint) -> io::Result<()> {
    let login = proxy.login.as_ref().and_then(|login| login.to_str().ok());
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
