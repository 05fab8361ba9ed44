//! The one way out: judge the host, resolve it once, judge the addresses, and connect to those.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use hyper::header::HeaderValue;
use tokio::{
    net::{TcpStream, lookup_host},
    time::{sleep, timeout},
};
use toolpen_policy::{
    Denial,
    network::{Endpoint, Host, Network},
};

use crate::{
    ConnectionObserver, Route, Upstream,
    observer::{Meter, MeteredStream},
    upstream,
};

/// For the look-up and the connection together.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// An address that is silent for this long no longer holds up the next.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;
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

/// What is spoken over a connection.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum ConnectionKind {
    /// Anything, such as TLS.
    Tunnel,
    /// One plain HTTP request, which an upstream proxy wants to see.
    Request,
}

/// Who is at the other end of a [`MeteredStream`].
pub(crate) enum Peer {
    Server,
    /// Only for a [`ConnectionKind::Request`], which must then name its whole URL, and carry this login.
    Proxy(Option<HeaderValue>),
}

/// Makes the connections that a policy allows.
pub struct Dialer {
    network: Network,
    upstream: Upstream,
    pub(crate) observer: Arc<dyn ConnectionObserver>,
    is_dry: bool,
}

impl Dialer {
    /// Through the proxy that this process's variables name, if any.
    pub fn new(network: Network, observer: Arc<dyn ConnectionObserver>) -> Self {
        Self { network, upstream: Upstream::of_host(), observer, is_dry: false }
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
        self.network.check(to).inspect_err(|denial| self.observer.refused(route, denial))?;
        let mut meter = Meter::open(&self.observer, route, to).map_err(DialError::Failed)?;
        let late = |_| Err(failed(to, format_args!("no answer in {} s", TIME_LIMIT.as_secs())));
        match timeout(TIME_LIMIT, self.connect(to, kind)).await.unwrap_or_else(late) {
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
    ) -> Result<(TcpStream, Peer, Option<IpAddr>), DialError> {
        if self.is_dry {
            return Err(failed(to, "this is a dry run"));
        }
        if let Some(proxy) = self.upstream.proxy_for(to, kind) {
            let through = upstream::connect(&proxy, to, kind).await;
            let (stream, peer) = through.map_err(|why| failed(to, why))?;
            return Ok((stream, peer, None));
        }
        let addresses = match &to.host {
            // The resolver is not asked, so that it cannot make "localhost" another machine.
            host if host.is_loopback() => LOOPBACKS.into(),
            Host::Address(address) => vec![*address],
            Host::Name(name) => {
                let found = resolve(name).await.map_err(|error| failed(to, error))?;
                self.permitted(to, found)?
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
            let verdict = self.network.check_address(to, *address);
            verdict.map_err(|denial| refusal.get_or_insert(denial)).is_ok()
        });
        refusal.filter(|_| found.is_empty()).map_or(Ok(found), Err)
    }
}

fn failed(to: &Endpoint, why: impl std::fmt::Display) -> DialError {
    DialError::Failed(format!("the policy allows {to}, but it cannot be reached: {why}"))
}

pub(crate) async fn resolve(name: &str) -> io::Result<Vec<IpAddr>> {
    Ok(lookup_host((name, 0)).await?.map(|found| found.ip()).collect())
}

/// Tries `addresses` in order, each as soon as the one before has failed or had its head start.
pub(crate) async fn first_to_answer(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let mut waiting = addresses.iter().take(MAX_ADDRESSES).peekable();
    let (mut attempts, mut first_error) = (FuturesUnordered::new(), None);
    loop {
        attempts.extend(waiting.next().map(|it| TcpStream::connect(SocketAddr::new(*it, port))));
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
                Some(Err(error)) => _ = first_error.get_or_insert(error),
                None => return Err(first_error.unwrap_or(io::Error::other("it has no address"))),
            },
            () = sleep(HEAD_START), if waiting.peek().is_some() => {}
        }
    }
}
