//! The one way out: judge the host, resolve it once, judge the addresses, and connect to those.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use parking_lot::RwLock;
use tokio::{net::TcpStream, time::timeout};
use toolpen_policy::{
    Denial,
    network::{Endpoint, Host, Network},
};

use crate::{
    ConnectionObserver, Route, Upstream,
    connect::{ConnectionKind, Peer, first_to_answer, resolve},
    direct::StandIns,
    observer::{Meter, MeteredStream},
    upstream,
};

/// For the look-up and the connection together.
const TIME_LIMIT: Duration = Duration::from_secs(30);
pub(crate) const LOOPBACKS: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    /// The policy refuses it.
    #[error(transparent)]
    Refused(#[from] Denial),
    /// The policy allows it, and something else is in the way.
    #[error("{0}")]
    Failed(String),
}

/// Makes the connections that a policy allows.
pub struct Dialer {
    network: RwLock<Arc<Network>>,
    upstream: Upstream,
    pub(crate) stand_ins: StandIns,
    pub(crate) observer: Arc<dyn ConnectionObserver>,
    is_dry: bool,
}

impl Dialer {
    /// Through the proxy that this process's variables name, if any.
    pub fn new(network: Network, observer: Arc<dyn ConnectionObserver>) -> Self {
        let (upstream, stand_ins) = (Upstream::of_host(), StandIns::default());
        Self { network: Arc::new(network).into(), upstream, stand_ins, observer, is_dry: false }
    }

    /// Judges by `network` from now on. Connections that are open stay so.
    pub fn set_network(&self, network: Network) {
        *self.network.write() = Arc::new(network);
    }

    pub(crate) fn network(&self) -> Arc<Network> {
        Arc::clone(&self.network.read())
    }

    /// Judges hosts and tells the observer, but looks nothing up and connects to nothing.
    /// What the policy allows then fails.
    pub fn dry_run(self) -> Self {
        Self { is_dry: true, ..self }
    }

    pub(crate) async fn dial(
        &self,
        route: Route,
        to: &Endpoint,
        kind: ConnectionKind,
    ) -> Result<(MeteredStream, Peer), DialError> {
        // A credential's `url` is its own rule, and TLS then tells whether an address is its host's.
        let is_judged = route != Route::Credential;
        if is_judged {
            self.network().check(to).inspect_err(|denial| self.observer.refused(route, denial))?;
        }
        let mut meter = Meter::open(&self.observer, route, to).map_err(DialError::Failed)?;
        let late = |_| Err(failed(to, format_args!("no answer in {} s", TIME_LIMIT.as_secs())));
        match timeout(TIME_LIMIT, self.connect(to, kind, is_judged)).await.unwrap_or_else(late) {
            Ok((stream, peer, address)) => {
                meter.traffic.address = address;
                Ok((MeteredStream { stream, meter }, peer))
            }
            Err(error) => {
                match &error {
                    DialError::Refused(denial) => meter.traffic.refusal = Some(denial.clone()),
                    DialError::Failed(why) => meter.traffic.error = Some(why.clone()),
                }
                Err(error)
            }
        }
    }

    async fn connect(
        &self,
        to: &Endpoint,
        kind: ConnectionKind,
        is_judged: bool,
    ) -> Result<(TcpStream, Peer, Option<IpAddr>), DialError> {
        if self.is_dry {
            return Err(failed(to, "this is a dry run"));
        }
        if let Some(proxy) = self.upstream.proxy_for(to, kind) {
            let through = upstream::connect(proxy, to, kind).await;
            let (stream, peer) = through.map_err(|why| failed(to, why))?;
            return Ok((stream, peer, None));
        }
        let addresses = match &to.host {
            // The resolver is not asked, so that it cannot make "localhost" another machine.
            host if host.is_loopback() => LOOPBACKS.into(),
            Host::Address(address) => vec![*address],
            Host::Name(name) => {
                let found = resolve(name).await.map_err(|error| failed(to, error))?;
                if is_judged { self.permitted(to, found)? } else { found }
            }
        };
        let stream = first_to_answer(&addresses, to.port).await.map_err(|why| failed(to, why))?;
        let address = stream.peer_addr().ok().map(|peer| peer.ip());
        Ok((stream, Peer::Server, address))
    }

    /// A name may have private addresses beside public ones. Only if none is left is it refused.
    fn permitted(&self, to: &Endpoint, mut found: Vec<IpAddr>) -> Result<Vec<IpAddr>, Denial> {
        let mut refusal = None;
        found.retain(|address| {
            let verdict = self.network().check_address(to, *address);
            verdict.map_err(|denial| refusal.get_or_insert(denial)).is_ok()
        });
        refusal.filter(|_| found.is_empty()).map_or(Ok(found), Err)
    }
}

fn failed(to: &Endpoint, why: impl std::fmt::Display) -> DialError {
    DialError::Failed(format!("the policy allows {to}, but it cannot be reached: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{dry_dialer, endpoint};

    #[tokio::test]
    async fn a_host_is_judged_first_and_an_allowed_one_is_logged_even_if_it_fails() {
        let (dialer, events) = dry_dialer(&["a.example:443"]);
        let dial =
            async |to| dialer.dial(Route::Proxy, &endpoint(to), ConnectionKind::Tunnel).await;
        assert!(matches!(dial("a.example:80").await, Err(DialError::Refused(_))));
        assert_eq!(events.take(), ["Proxy refused a.example:80"]);
        assert!(matches!(dial("a.example:443").await, Err(DialError::Failed(_))));
        assert_eq!(events.take(), ["Proxy opening a.example:443", "Proxy closed 0/0"]);
    }

    #[tokio::test]
    async fn new_rules_hold_from_the_next_connection_on() {
        let ((dialer, _), (wider, _)) = (dry_dialer(&[]), dry_dialer(&["a.example"]));
        let to = endpoint("a.example");
        let dial = async || dialer.dial(Route::Proxy, &to, ConnectionKind::Tunnel).await;
        assert!(matches!(dial().await, Err(DialError::Refused(_))));
        dialer.set_network(Network::clone(&wider.network()));
        assert!(matches!(dial().await, Err(DialError::Failed(_))));
    }

    #[test]
    fn a_name_keeps_only_its_permitted_addresses_and_is_refused_if_it_has_none() {
        let (dialer, _) = dry_dialer(&["a.example", "10.1.0.0/16"]);
        let list = |text: &str| Vec::from_iter(text.split(' ').map(|it| it.parse().unwrap()));
        let permitted = |found| dialer.permitted(&endpoint("a.example"), list(found));
        let mixed = permitted("127.0.0.1 10.1.0.1 10.2.0.1 203.0.113.1 fe80::1");
        assert_eq!(mixed.unwrap(), list("10.1.0.1 203.0.113.1"));
        assert!(permitted("10.2.0.1 ::1").unwrap_err().rule.contains("private address 10.2.0.1"));
    }
}
