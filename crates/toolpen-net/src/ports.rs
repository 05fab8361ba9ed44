//! `host_ports` and `publish`: a port on one loopback, joined to the same port on the other.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::sleep,
};
use toolpen_policy::network::{Endpoint, Host};

use crate::{
    Dialer, Route,
    connect::ConnectionKind,
    dial::LOOPBACKS,
    observer::{Meter, MeteredStream},
    relay::relay,
};

/// How long to wait for a descriptor to come free.
const BACK_OFF: Duration = Duration::from_millis(50);

/// Joins each connection to `inside` with one to `port` on the host's loopback.
pub async fn forward(inside: TcpListener, port: u16, dialer: Arc<Dialer>) {
    loop {
        let client = accept(&inside).await;
        tokio::spawn(join(client, Route::HostPort, localhost(port), Arc::clone(&dialer)));
    }
}

/// Carries `client` to `to`, or resets it if that is refused or cannot be reached.
pub(crate) async fn join(client: TcpStream, route: Route, to: Endpoint, dialer: Arc<Dialer>) {
    match dialer.dial(route, &to, ConnectionKind::Tunnel).await {
        Ok((link, _)) => relay(&client, &link).await,
        Err(_) => reset(&client),
    }
}

/// Joins each connection to `outside` with one to `port` in the sandbox. `socket_inside` makes a
/// socket there, of an address's family. `servers` are the sandbox's addresses, if not the usual ones.
pub async fn publish<F>(
    outside: TcpListener,
    port: u16,
    dialer: Arc<Dialer>,
    servers: Option<[IpAddr; 2]>,
    socket_inside: impl Fn(IpAddr) -> F + Clone + Send + 'static,
) where
    F: Future<Output = io::Result<TcpSocket>> + Send,
{
    loop {
        let (stream, socket_inside) = (accept(&outside).await, socket_inside.clone());
        let Ok(mut meter) = Meter::open(&dialer.observer, Route::Publish, &localhost(port)) else {
            continue;
        };
        tokio::spawn(async move {
            // A server on "localhost" may have taken either family.
            for address in servers.unwrap_or(LOOPBACKS) {
                let Ok(socket) = socket_inside(address).await else { continue };
                let Ok(server) = socket.connect(SocketAddr::new(address, port)).await else {
                    continue;
                };
                let _ = server.set_nodelay(true);
                return relay(&server, &MeteredStream { stream, meter }).await;
            }
            meter.traffic.error = Some(format!("nothing in the sandbox listens on port {port}"));
            drop(meter);
            reset(&stream);
        });
    }
}

pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let _ = stream.set_nodelay(true);
                return stream;
            }
            Err(_) => sleep(BACK_OFF).await,
        }
    }
}

/// The nearest thing to "connection refused", once a connection has been accepted.
fn reset(stream: &TcpStream) {
    let _ = rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO));
}

fn localhost(port: u16) -> Endpoint {
    Endpoint { host: Host::Name("localhost".to_owned()), port }
}
