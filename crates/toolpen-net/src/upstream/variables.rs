//! Reads the proxy variables as curl and Go do. Where the two differ, it takes what either takes.

use std::{fmt, net::IpAddr};

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::header::HeaderValue;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use toolpen_policy::network::{Endpoint, Host};

/// A proxy that a variable names.
#[derive(Clone)]
pub(crate) struct ProxyUrl {
    /// In lower case.
    pub scheme: String,
    pub at: Endpoint,
    /// The `Proxy-Authorization` for it.
    pub login: Option<HeaderValue>,
}

impl ProxyUrl {
    /// People write a login as it is, as in `CORP\me:p@ss#1@proxy`, which no URL parser takes.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let is_scheme = |it: &str| it.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let split = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme));
        let (scheme, rest) = split.unwrap_or(("http", text));
        let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let at = Endpoint::parse(address.split(['/', '?', '#']).next()?, 80).ok()?;
        let login = if login.is_empty() { None } else { Some(basic_login(login)?) };
        Some(Self { scheme: scheme.to_ascii_lowercase(), at, login })
    }
}

/// It never shows the login.
impl fmt::Display for ProxyUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}", self.scheme, self.at)
    }
}

fn basic_login(login: &str) -> Option<HeaderValue> {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decoded: Vec<_> = percent_decode_str(&format!("{user}:{password}")).collect();
    format!("Basic {}", BASE64_STANDARD.encode(decoded)).parse().ok()
}

/// One entry of `NO_PROXY`.
pub(super) struct Exemption {
    hosts: Hosts,
    /// `None` is every port.
    port: Option<u16>,
}

enum Hosts {
    All,
    /// `name` or `.name`: the name, and all below it.
    Domain(String),
    /// `*.name`.
    Below(String),
    Range(IpNet),
}

impl Exemption {
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text == "*" {
            return Some(Self { hosts: Hosts::All, port: None });
        } else if let Ok(range) = text.replace(['[', ']'], "").parse() {
            return Some(Self { hosts: Hosts::Range(range), port: None });
        }
        let below = text.strip_prefix("*.");
        let Endpoint { host, port } =
            Endpoint::parse(below.or(text.strip_prefix('.')).unwrap_or(text), 0).ok()?;
        let hosts = match host {
            Host::Name(name) if below.is_some() => Hosts::Below(name),
            Host::Name(name) => Hosts::Domain(name),
            // A browser reads `10.1` as 10.0.0.1, but here it is meant as a prefix, which is no form.
            Host::Address(IpAddr::V4(it)) if !text.contains(&it.to_string()) => return None,
            Host::Address(address) => Hosts::Range(address.into()),
        };
        Some(Self { hosts, port: Some(port).filter(|port| *port != 0) })
    }

    pub(super) fn covers(&self, to: &Endpoint) -> bool {
        let is_below =
            |name: &str, ours: &str| name.strip_suffix(ours).is_some_and(|it| it.ends_with('.'));
        let covers_host = match (&self.hosts, &to.host) {
            (Hosts::All, _) => true,
            (Hosts::Domain(ours), Host::Name(name)) => name == ours || is_below(name, ours),
            (Hosts::Below(ours), Host::Name(name)) => is_below(name, ours),
            (Hosts::Range(range), Host::Address(address)) => range.contains(address),
            _ => false,
        };
        covers_host && self.port.is_none_or(|port| port == to.port)
    }
}
