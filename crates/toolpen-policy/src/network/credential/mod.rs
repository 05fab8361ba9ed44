//! `[[credential]]`: a service that commands use through a route, with a secret they never hold.

mod load;
mod path;
#[cfg(test)]
mod tests;

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use self::path::Reading;
use super::Endpoint;
use crate::{Author, Denial, Origin};

/// A shorter secret would be found, and masked, in innocent replies.
pub const MIN_SECRET_BYTES: usize = 8;
/// These have the server repeat the secret, or leave the rules behind.
const NEVER: [&str; 3] = ["TRACE", "TRACK", "CONNECT"];
const MAX_SHOWN_BYTES: usize = 200;

/// One `[[credential]]`. It says where the secret is, and never holds it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Credential {
    /// `name`.
    pub name: String,
    /// The scheme and the authority of `url`, such as `https://api.example.com`.
    pub site: String,
    /// The path of `url`. It starts with a slash.
    pub path: String,
    /// `secret`.
    pub secret: SecretSource,
    /// The name in `header`.
    pub header_name: String,
    /// The value in `header`, with `{}` for the secret.
    pub header_value: String,
    /// `None` allows every request below `url`.
    pub allow: Option<Vec<RequestRule>>,
    /// `url_variable`.
    pub url_variable: Option<String>,
    /// `token_variable`.
    pub token_variable: Option<String>,
    /// Where its name was written.
    pub origin: Origin,
    /// Who wrote it.
    pub author: Author,
    host: super::Host,
    port: u16,
}

/// Where the host has a secret.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum SecretSource {
    /// In this variable.
    Env(String),
    /// In the file at this absolute path, which may lead through links.
    File(PathBuf),
}

/// An entry of a credential's `allow`.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct RequestRule {
    /// In upper case, or `*`.
    pub method: String,
    /// Relative to `url`. A `*` is one segment, or at the end one or more.
    pub path: String,
}

impl Credential {
    /// `url`.
    pub fn url(&self) -> String {
        format!("{}{}", self.site, self.path)
    }

    /// The only place that the secret is sent to.
    pub fn endpoint(&self) -> Endpoint {
        Endpoint { host: self.host.clone(), port: self.port }
    }

    /// Whether the connection is TLS.
    pub fn is_secure(&self) -> bool {
        self.site.starts_with("https:")
    }

    /// Whether `path`, from the root of the site, lies at or below `url`.
    pub fn covers(&self, path: &str) -> bool {
        path::normalize(path).is_some_and(|path| self.is_below_url(&path))
    }

    /// Judges a request for `path`, from the root of the site. Returns the path to send.
    pub fn check(&self, method: &str, path: &str) -> Result<String, Denial> {
        let refuse = |why: &str, remedy: String| {
            let target = format!("{method} {}{path}", self.site);
            Denial {
                access: "request".to_owned(),
                target: target[..target.floor_char_boundary(MAX_SHOWN_BYTES)].to_owned(),
                rule: format!("{self}: {why}"),
                remedy,
            }
        };
        let is_plain = method.bytes().all(|it| it.is_ascii_uppercase()) && !NEVER.contains(&method);
        let Some(path) = path::normalize(path).filter(|_| is_plain) else {
            let why = "a route passes no such method, and no path that servers read differently";
            return Err(refuse(why, "use a usual method and a plain path".to_owned()));
        };
        if !self.is_below_url(&path) {
            let remedy = "to allow it, the user can shorten that credential's `url`".to_owned();
            return Err(refuse(&format!("it leads only to {}", self.url()), remedy));
        }
        let allows = |rule: &RequestRule| {
            let holds = |reading: &Reading| {
                let rest = reading.below(&self.path, &path);
                rest.is_some_and(|rest| reading.matches(&rule.path, &rest))
            };
            (rule.method == "*" || rule.method == method) && Reading::ALL.iter().all(holds)
        };
        if self.allow.as_ref().is_some_and(|rules| !rules.iter().any(allows)) {
            let depth = self.path.split_terminator('/').count();
            let rest = Vec::from_iter(path.split('/').skip(depth)).join("/");
            let entry = format!("{method} /{}", &rest[..rest.floor_char_boundary(MAX_SHOWN_BYTES)]);
            let remedy = format!("to allow it, the user can add {entry:?} to its `allow`");
            return Err(refuse("no `allow` rule matches", remedy));
        }
        Ok(path)
    }

    fn is_below_url(&self, path: &str) -> bool {
        Reading::ALL.iter().all(|reading| reading.below(&self.path, path).is_some())
    }
}

impl fmt::Display for Credential {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "credential {:?} ({})", self.name, self.origin)
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(out, "the variable {name}"),
            Self::File(path) => write!(out, "the file {path:?}"),
        }
    }
}

impl fmt::Display for RequestRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.method, self.path)
    }
}
