//! The mode and the ports of `[network]`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Origin, PolicyError, document::List, source::Source};

/// Each costs two sockets for as long as the session lasts.
#[doc(hidden)]
pub const MAX_PORTS: usize = 64;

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

pub(super) fn add_ports(
    ports: &mut Vec<Port>,
    other_way: &[Port],
    entries: List<i64>,
    source: &Source,
) -> Result<(), PolicyError> {
    for entry in entries {
        let (origin, given) = (source.origin(entry.span()), *entry.get_ref());
        let Ok(number @ 1..) = u16::try_from(given) else {
            return Err(origin.error(format!("{given} is not a port"), "write 1 to 65535"));
        };
        if other_way.iter().any(|port| port.number == number) {
            let problem = format!("port {number} is in both `host_ports` and `publish`");
            return Err(origin.error(problem, "keep the one for the side where the server runs"));
        } else if ports.iter().any(|port| port.number == number) {
            continue;
        } else if ports.len() == MAX_PORTS {
            let problem = format!("a list may have {MAX_PORTS} ports");
            return Err(origin.error(problem, "name fewer, or use `mode = \"host\"`"));
        }
        ports.push(Port { number, origin });
    }
    Ok(())
}
