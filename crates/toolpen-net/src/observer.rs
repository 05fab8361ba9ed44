//! Who is told of each connection, and the count of its bytes.

use std::{
    io,
    net::IpAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use toolpen_policy::{Denial, network::Endpoint};

/// How a connection came about.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Route {
    /// A command asked the proxy.
    Proxy,
    /// A command asked the sandbox's resolver for a name.
    Dns,
    /// A command connected to a host without asking the proxy.
    Direct,
    /// A command made a request of a credential route.
    Credential,
    /// A command connected to one of `host_ports`.
    HostPort,
    /// The host connected to a port in `publish`.
    Publish,
    /// A message named it with `@url`.
    Url,
}

/// What a connection carried, as the sandbox sees it.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// Where it led. `None` if it was not made, or an upstream proxy chose.
    pub address: Option<IpAddr>,
    /// Bytes out.
    pub sent: u64,
    /// Bytes in.
    pub received: u64,
    /// Why it was not made.
    pub error: Option<String>,
    /// The refusal of the address that its name resolved to.
    pub refusal: Option<Denial>,
}

/// Keeps the record of a session's connections.
pub trait ConnectionObserver: Send + Sync {
    /// The policy has refused a host. Nothing was looked up.
    fn refused(&self, route: Route, denial: &Denial);
    /// A connection is about to be made, unless this fails. The number goes to [`ConnectionObserver::closed`].
    fn opening(&self, route: Route, to: &Endpoint) -> Result<u64, String>;
    /// It is over, or was never made.
    fn closed(&self, number: u64, route: Route, traffic: Traffic);
}

/// Counts one connection's bytes, and tells the observer when it is dropped.
pub(crate) struct Meter {
    observer: Arc<dyn ConnectionObserver>,
    number: u64,
    route: Route,
    pub traffic: Traffic,
    pub sent: AtomicU64,
    pub received: AtomicU64,
}

impl Meter {
    pub(crate) fn open(
        observer: &Arc<dyn ConnectionObserver>,
        route: Route,
        to: &Endpoint,
    ) -> Result<Self, String> {
        let number = observer.opening(route, to)?;
        let (traffic, sent, received) = Default::default();
        Ok(Self { observer: Arc::clone(observer), number, route, traffic, sent, received })
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let (sent, received) = (*self.sent.get_mut(), *self.received.get_mut());
        let traffic = Traffic { sent, received, ..std::mem::take(&mut self.traffic) };
        self.observer.closed(self.number, self.route, traffic);
    }
}

/// A connection that the policy has allowed. Only a [`crate::Dialer`] makes one.
pub(crate) struct MeteredStream {
    pub stream: TcpStream,
    pub meter: Meter,
}

impl AsyncRead for MeteredStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let polled = Pin::new(&mut self.stream).poll_read(context, buffer);
        count(&self.meter.received, buffer.filled().len() - before);
        polled
    }
}

impl AsyncWrite for MeteredStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write(context, bytes);
        polled.map_ok(|written| count(&self.meter.sent, written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

/// Returns `bytes`.
pub(crate) fn count(total: &AtomicU64, bytes: usize) -> usize {
    total.fetch_add(bytes as u64, Ordering::Relaxed);
    bytes
}
