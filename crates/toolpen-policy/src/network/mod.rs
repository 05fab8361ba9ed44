//! `[network]`: which connections a policy allows.
//!
//! [`Network::check`] judges a host as it was asked for, before anything is looked up, and
//! [`Network::check_address`] judges each address that a name turns out to have.

mod address;
mod endpoint;
mod load;
mod rule;
#[cfg(test)]
mod tests;

use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

pub use self::{
    address::AddressClass,
    endpoint::{Endpoint, Host},
    rule::HostRule,
};
#[doc(hidden)]
pub use self::{address::METADATA, rule::Hosts};
use crate::{Author, Denial, Origin};

/// Each costs two sockets for as long as the session lasts.
#[doc(hidden)]
pub const MAX_PORTS: usize = 64;
const SET_ALLOWLIST: &str = "`mode = \"allowlist\"` and ";

/// What a sandbox may reach over the network.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum NetworkMode {
    /// A private loopback, and nothing else.
    #[default]
    None,
    /// That, and the hosts in `allow`, through a proxy.
    Allowlist,
    /// The host's own network, its loopback included.
    Host,
}

impl fmt::Display for NetworkMode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::None => "none",
            Self::Allowlist => "allowlist",
            Self::Host => "host",
        })
    }
}

/// An entry of `host_ports` or `publish`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// The TCP port, which is the same inside and outside.
    pub number: u16,
    /// Where it was written.
    pub origin: Origin,
}

/// A policy's `[network]`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Network {
    pub(crate) mode: NetworkMode,
    /// Where the mode was set.
    pub(crate) origin: Option<Origin>,
    /// Empty unless the mode is `allowlist`.
    pub(crate) allow: Vec<HostRule>,
    /// Like `publish`, empty under the mode `host`, where there is one loopback.
    pub(crate) host_ports: Vec<Port>,
    pub(crate) publish: Vec<Port>,
    /// The file in which a user would allow more.
    place: String,
    /// The mode that the policy has, if [`Network::with_any_public_host`] has replaced it.
    #[serde(skip)]
    written_mode: Option<NetworkMode>,
}

impl Network {
    /// `mode`.
    pub fn mode(&self) -> NetworkMode {
        self.mode
    }

    /// The host's loopback ports that are reachable from inside.
    pub fn host_ports(&self) -> &[Port] {
        &self.host_ports
    }

    /// The ports inside that are reachable on the host's loopback.
    pub fn published(&self) -> &[Port] {
        &self.publish
    }

    /// Whether the host side has any connections to carry.
    pub fn has_routes(&self) -> bool {
        self.mode == NetworkMode::Allowlist
            || !self.host_ports.is_empty()
            || !self.publish.is_empty()
    }

    /// The same, with every public host allowed, and nothing else that no rule names.
    pub fn with_any_public_host(mut self) -> Self {
        let (text, origin) = ("*".to_owned(), Origin::whole("any public host".to_owned()));
        let (hosts, author) = (Hosts::Public, Author::Toolpen);
        self.allow.push(HostRule { hosts, port: None, text, origin, author });
        Self { mode: NetworkMode::Allowlist, written_mode: Some(self.mode), ..self }
    }

    /// The first entry of `allow` that names `to`.
    #[doc(hidden)]
    pub fn rule_for(&self, to: &Endpoint) -> Option<&HostRule> {
        self.allow.iter().find(|rule| rule.covers(to))
    }

    /// Judges a connection that leaves the sandbox. Here a loopback is the host's.
    pub fn check(&self, to: &Endpoint) -> Result<(), Denial> {
        let is_host_port = || self.host_ports.iter().any(|port| port.number == to.port);
        if self.mode == NetworkMode::Host || self.rule_for(to).is_some() {
            return Ok(());
        } else if to.host.is_loopback() {
            let rule = "network.host_ports (the host's loopback is reached by no other rule)";
            let line = self.lines_for_host_port(to.port);
            return if is_host_port() { Ok(()) } else { Err(self.refuse(to, rule, &line)) };
        }
        let mut lines = self.lines_to_allow(to);
        let mut rule = self.mode_as_rule();
        if self.mode == NetworkMode::None {
            return Err(self.refuse(to, &rule, &lines));
        } else if let Some(class) = guarded_class(&to.host) {
            rule += &format!(": no rule names this {class} address");
            if class == AddressClass::Metadata {
                lines += ", which hands over this machine's cloud credentials,";
            }
        } else {
            rule += ": no `allow` rule matches";
        }
        Err(self.refuse(to, &rule, &lines))
    }

    /// Judges an address that the name in `to`, which has passed [`Network::check`], resolves to.
    pub fn check_address(&self, to: &Endpoint, address: IpAddr) -> Result<(), Denial> {
        let resolved = Endpoint { host: Host::Address(address.to_canonical()), port: to.port };
        let Some(class) = guarded_class(&resolved.host) else { return Ok(()) };
        if self.mode == NetworkMode::Host || self.rule_for(&resolved).is_some() {
            return Ok(());
        }
        let rule = format!(
            "network.allow: {} resolves to the {class} address {address}, which a name never covers",
            to.host
        );
        let line = match class {
            AddressClass::Loopback => self.lines_for_host_port(to.port) + ", for localhost,",
            _ => self.lines_to_allow(&resolved),
        };
        Err(self.refuse(to, &rule, &line))
    }

    /// The refusal of a program that went for `host` without the proxy, and so found no route.
    pub fn refuse_direct(&self, host: Option<&str>) -> Denial {
        let target = host.unwrap_or("the network");
        let lines = format!("{SET_ALLOWLIST}`allow = [{:?}]`", host.unwrap_or("HOST"));
        let mut denial = self.refuse(target, &self.mode_as_rule(), &lines);
        if self.mode == NetworkMode::Allowlist {
            denial.rule += ": the only way out is the proxy, which this program did not use";
            denial.remedy = format!(
                "have it use the proxy in $HTTPS_PROXY, such as by an https:// URL; or the user \
                 can set `mode = \"host\"` under [network] in {}",
                self.place
            );
        }
        denial
    }

    /// The mode, with its file and line.
    #[doc(hidden)]
    pub fn mode_as_rule(&self) -> String {
        let place = self.origin.as_ref().map_or("default".to_owned(), Origin::to_string);
        format!("network.mode \"{}\" ({place})", self.mode_as_written())
    }

    fn mode_as_written(&self) -> NetworkMode {
        self.written_mode.unwrap_or(self.mode)
    }

    fn lines_to_allow(&self, to: &Endpoint) -> String {
        let mode =
            if self.mode_as_written() == NetworkMode::Allowlist { "" } else { SET_ALLOWLIST };
        format!("{mode}`allow = [\"{to}\"]`")
    }

    fn lines_for_host_port(&self, port: u16) -> String {
        let mode = if self.mode_as_written() == NetworkMode::Host { SET_ALLOWLIST } else { "" };
        format!("{mode}`host_ports = [{port}]`")
    }

    fn refuse(&self, to: impl fmt::Display, rule: &str, lines: &str) -> Denial {
        Denial {
            access: "connect".to_owned(),
            target: to.to_string(),
            rule: rule.to_owned(),
            remedy: format!(
                "to allow it, the user can add {lines} under [network] in {}",
                self.place
            ),
        }
    }
}

/// The class of an address that `*` does not cover.
fn guarded_class(host: &Host) -> Option<AddressClass> {
    let Host::Address(address) = host else { return None };
    Some(AddressClass::of(*address)).filter(|class| *class != AddressClass::Public)
}
