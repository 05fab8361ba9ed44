//! Serves such programs where the broker, and not the kernel, redirects their connections.
//!
//! Each starts with the broker's greeting: a token, and the IPv4 address and port that were wanted.
//! One for the loopback is for the name server, which is then asked over TCP.

use std::{io, net::Ipv4Addr, sync::Arc, time::Duration};

use constant_time_eq::constant_time_eq;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};
use toolpen_policy::network::{Endpoint, Host};

use super::resolver::reply_to;
use crate::{
    Dialer, Route,
    ports::{accept, join},
};

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

/// Carries each connection to `listener` that starts with `token`.
pub async fn serve_brokered(listener: TcpListener, token: String, dialer: Arc<Dialer>) {
    let token = Arc::<str>::from(token);
    loop {
        let (mut client, token, dialer) = (accept(&listener).await, token.clone(), dialer.clone());
        tokio::spawn(async move {
            let greeting = timeout(GREETING_TIMEOUT, read_greeting(&mut client, &token)).await;
            let Ok(Ok((address, port))) = greeting else { return };
            if address.is_loopback() {
                while answer_query(&mut client, &dialer).await.is_ok() {}
            } else {
                let to = Endpoint { host: Host::Address(address.into()), port };
                join(client, Route::Direct, dialer.stand_ins.reveal(to), dialer).await;
            }
        });
    }
}

async fn read_greeting(client: &mut TcpStream, token: &str) -> io::Result<(Ipv4Addr, u16)> {
    let mut given = vec![0; token.len()];
    client.read_exact(&mut given).await?;
    if !constant_time_eq(&given, token.as_bytes()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok((client.read_u32().await?.into(), client.read_u16().await?))
}

/// Over TCP, each message follows its length.
async fn answer_query(client: &mut TcpStream, dialer: &Dialer) -> io::Result<()> {
    let mut query = vec![0; client.read_u16().await?.into()];
    client.read_exact(&mut query).await?;
    let reply = reply_to(&query, dialer).ok_or(io::ErrorKind::InvalidData)?;
    let length = u16::try_from(reply.len()).map_err(io::Error::other)?;
    // A second reply would wait for the first one's acknowledgement.
    client.set_nodelay(true)?;
    client.write_all(&[&length.to_be_bytes()[..], &reply].concat()).await
}
