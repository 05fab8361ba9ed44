//! Reaches a server or an upstream proxy by its addresses. It judges nothing.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use hyper::header::HeaderValue;
use tokio::{
    net::{TcpStream, lookup_host},
    time::sleep,
};

/// An address that is silent for this long no longer holds up the next.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;

/// What is spoken over a connection.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum ConnectionKind {
    /// Anything, such as TLS.
    Tunnel,
    /// One plain HTTP request, which an upstream proxy wants to see.
    Request,
}

/// Who is at the other end of a connection.
pub(crate) enum Peer {
    Server,
    /// Only for a [`ConnectionKind::Request`], which must then name its whole URL, and carry this login.
    Proxy(Option<HeaderValue>),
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

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn an_address_that_refuses_gives_way_to_the_next() {
        let server = TcpListener::bind("127.77.0.2:0").await.unwrap();
        let listening = server.local_addr().unwrap();
        // Bound and not listening, so that no other program can be there.
        let closed = tokio::net::TcpSocket::new_v4().unwrap();
        closed.bind(([127, 77, 0, 1], listening.port()).into()).unwrap();
        let addresses = [closed.local_addr().unwrap().ip(), listening.ip()];
        let stream = first_to_answer(&addresses, listening.port()).await.unwrap();
        assert_eq!(stream.peer_addr().unwrap(), listening);
        let error = first_to_answer(&addresses[..1], listening.port()).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    }
}
