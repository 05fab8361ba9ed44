//! Sets a sandbox up for programs that ignore the proxy: its name server, and the kernel's redirect.

use std::{
    io,
    net::{Ipv4Addr, SocketAddrV4, UdpSocket},
    os::fd::AsFd,
};

use toolpen_policy::network::Network;
use toolpen_sandbox::{Gate, SocketKind};

use crate::warn::warn_once;

const RESOLVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 53);

pub(super) struct Direct {
    pub network: Network,
    /// Where the host side listens for the redirected connections.
    pub port: u16,
}

impl Direct {
    /// What to ask the gate for.
    pub(super) const SOCKETS: [SocketKind; 3] =
        [SocketKind::Udp4, SocketKind::Netfilter, SocketKind::Routes];

    /// Returns the name server's socket. A kernel that cannot redirect leaves only the proxy.
    pub(super) fn set_up(self, gate: &Gate) -> io::Result<UdpSocket> {
        let resolver = gate.take()?.ok_or(io::ErrorKind::Unsupported)?;
        rustix::net::bind(&resolver, &RESOLVER)?;
        let redirected = match (gate.take()?, gate.take()?) {
            (Some(netfilter), Some(routes)) => {
                toolpen_net::redirect(netfilter.as_fd(), routes.as_fd(), &self.network, self.port)
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        };
        if let Err(error) = redirected {
            warn_once(&format!(
                "only programs that use the proxy in HTTPS_PROXY reach the allowed hosts, since \
                 this kernel cannot redirect the others ({error}); load its modules nft_chain_nat \
                 and nft_redir"
            ));
        }
        Ok(resolver.into())
    }
}
