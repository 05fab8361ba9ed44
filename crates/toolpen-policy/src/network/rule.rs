//! One entry of `[network] allow`.

use std::{fmt, net::IpAddr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{AddressClass, Endpoint, Host, endpoint::split_port};
use crate::{Author, Origin, PolicyError, provenance::Written};

const FORMS: &str = "write a host such as \"example.com\", \"*.example.com:443\", \"*\", or a range \
                     such as \"10.1.0.0/16\"";

/// The hosts that a rule names.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[doc(hidden)]
pub enum Hosts {
    /// `*`: every name, and every public address.
    Public,
    Name(String),
    /// `*.name`: at any depth, but not the name itself.
    Below(String),
    /// One address is a range of one.
    Range(IpNet),
}

/// An entry of `[network] allow`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct HostRule {
    #[doc(hidden)]
    pub hosts: Hosts,
    /// `None` is every port.
    #[doc(hidden)]
    pub port: Option<u16>,
    #[doc(hidden)]
    pub text: String,
    #[doc(hidden)]
    pub origin: Origin,
    #[doc(hidden)]
    pub author: Author,
}

impl HostRule {
    pub(super) fn parse(Written { text, origin, author }: Written) -> Result<Self, PolicyError> {
        if let Some((_, rest)) = text.split_once("://") {
            let host = rest.split('/').next().and_then(|it| it.rsplit('@').next());
            let remedy = format!("write just its host, {:?}", host.unwrap_or_default());
            return Err(origin.error("a rule names a host, not a URL", remedy));
        }
        let (hosts, port) = split_port(text.trim()).map_err(|why| origin.error(why, FORMS))?;
        let hosts = Hosts::parse(hosts).map_err(|why| origin.error(why, FORMS))?;
        if hosts.is_loopback() {
            let port = port.map_or("PORT".to_owned(), |port| port.to_string());
            return Err(origin.error(
                format!("{text:?} is the host's loopback, which `allow` never reaches"),
                format!("write `host_ports = [{port}]` instead"),
            ));
        }
        Ok(Self { hosts, port, text, origin, author })
    }

    /// Whether it names `to`. What a name resolves to is judged separately.
    pub fn covers(&self, to: &Endpoint) -> bool {
        self.covers_host(&to.host) && self.port.is_none_or(|port| port == to.port)
    }

    /// Whether it names `host`, on whatever port.
    pub(super) fn covers_host(&self, host: &Host) -> bool {
        match (&self.hosts, host) {
            (_, host) if host.is_loopback() => false,
            (Hosts::Public, Host::Name(_)) => true,
            (Hosts::Public, Host::Address(it)) => AddressClass::of(*it) == AddressClass::Public,
            (Hosts::Name(ours), Host::Name(name)) => ours == name,
            (Hosts::Below(ours), Host::Name(name)) => {
                name.strip_suffix(ours).is_some_and(|rest| rest.ends_with('.'))
            }
            (Hosts::Range(range), Host::Address(address)) => range.contains(address),
            _ => false,
        }
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "network.allow {:?} ({})", self.text, self.origin)
    }
}

impl Hosts {
    fn parse(text: &str) -> Result<Self, String> {
        let (rest, is_wild) = text.strip_prefix("*.").map_or((text, false), |rest| (rest, true));
        if text == "*" {
            return Ok(Self::Public);
        } else if rest.contains('*') {
            return Err("a `*` stands only for whole labels at the start".to_owned());
        } else if text.contains('/') {
            let range = text.trim_matches(['[', ']']).parse::<IpNet>();
            let range =
                range.map_err(|_| "a rule has no path, and this is no range of addresses")?;
            return Ok(Self::Range(canonical(range.trunc())));
        }
        match (rest.parse()?, is_wild) {
            (Host::Name(name), true) => Ok(Self::Below(name)),
            (Host::Name(name), false) => Ok(Self::Name(name)),
            (Host::Address(address), false) => Ok(Self::Range(address.into())),
            (Host::Address(_), true) => Err("an address takes no `*`".to_owned()),
        }
    }

    fn is_loopback(&self) -> bool {
        match self {
            Self::Public => false,
            Self::Name(name) | Self::Below(name) => Host::Name(name.clone()).is_loopback(),
            Self::Range(range) => {
                let ends = [range.network(), range.broadcast()];
                // 0.0.0.0/1 has loopback at both ends, and half the internet between them.
                range.prefix_len() >= 8
                    && ends.into_iter().all(|it| Host::Address(it).is_loopback())
            }
        }
    }
}

/// A range of IPv4 addresses in their IPv6 form becomes a plain one, as each address does.
fn canonical(range: IpNet) -> IpNet {
    match (range, range.network().to_canonical()) {
        (IpNet::V6(_), plain @ IpAddr::V4(_)) => {
            IpNet::new(plain, range.prefix_len().saturating_sub(96)).unwrap_or(range)
        }
        _ => range,
    }
}
