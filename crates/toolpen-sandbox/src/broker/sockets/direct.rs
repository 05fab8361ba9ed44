//! Leads a program that ignores the proxy to an allowed host, with no network namespace to redirect in.
//!
//! Its name look-ups, and its connections to what they return, all go to one listener of the host
//! side. The broker opens each with a greeting, which says where the program wanted to go.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};

use serde::{Deserialize, Serialize};

const NAME_SERVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 53);

/// That listener, on the host's loopback.
#[derive(Clone, Deserialize, Serialize)]
pub struct DirectRelay {
    /// Its port.
    pub port: u16,
    /// Starts each greeting, since every user of the host can reach the port.
    pub token: String,
    /// The first and last address of each range that has a route.
    pub routes: Vec<(Ipv4Addr, Ipv4Addr)>,
}

impl DirectRelay {
    /// The token, the address and the port, if a connection to `wanted` is the relay's to carry.
    pub(super) fn greeting_for(&self, wanted: SocketAddr) -> Option<Vec<u8>> {
        let IpAddr::V4(ip) = wanted.ip().to_canonical() else { return None };
        let has_route = !ip.is_loopback()
            && !ip.is_unspecified()
            && self.routes.iter().any(|(first, last)| (*first..=*last).contains(&ip));
        (has_route || SocketAddrV4::new(ip, wanted.port()) == NAME_SERVER)
            .then(|| [self.token.as_bytes(), &ip.octets(), &wanted.port().to_be_bytes()].concat())
    }
}
