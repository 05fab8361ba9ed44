//! The proxy of the sandbox under test: where it listens, and what it would have dialled.

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use toolpen_net::{ConnectionObserver, Route, Traffic};
use toolpen_policy::{Denial, network::Endpoint};
use toolpen_tools::Setup;

/// The connections that the dialer would have made.
#[derive(Default)]
pub(super) struct Openings(Mutex<Vec<(Route, Endpoint)>>);

impl Openings {
    pub(super) fn take(&self) -> Vec<(Route, Endpoint)> {
        std::mem::take(&mut self.0.lock())
    }
}

impl ConnectionObserver for Openings {
    fn refused(&self, _: Route, _: &Denial) {}

    fn opening(&self, route: Route, to: &Endpoint) -> Result<u64, String> {
        self.0.lock().push((route, to.clone()));
        Ok(0)
    }

    fn closed(&self, _: u64, _: Route, _: Traffic) {}
}

/// The proxy, as a command is told of it.
pub(super) struct ProxyAddress {
    pub port: u16,
    /// A whole header line, or nothing.
    pub login: String,
}

impl ProxyAddress {
    pub(super) fn in_setup(setup: &Setup) -> Option<Self> {
        let url = setup.env.iter().find(|(name, _)| name == "HTTPS_PROXY")?.1.to_str()?;
        let header = |(login, _)| {
            format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login))
        };
        let login = url.strip_prefix("http://")?.split_once('@').map(header).unwrap_or_default();
        Some(Self { port: setup.proxy_port?, login })
    }
}
