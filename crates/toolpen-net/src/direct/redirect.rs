//! Has the sandbox's kernel hand outgoing TCP connections to one listener on its loopback.
//!
//! A rule may allow every port, and no socket listens on all of them. A listener for each port
//! would also clash with the sandbox's own servers. So this sets up, over netlink, what these
//! commands would:
//!
//! ```text
//! nft add table ip toolpen
//! nft add chain ip toolpen output '{ type nat hook output priority 0; }'
//! nft add rule ip toolpen output ip protocol tcp ip daddr != 127.0.0.0/8 redirect to :PORT
//! ip route add RANGE dev lo src 127.0.0.1     # for the stand-ins, and each allowed range
//! ```
//!
//! None of this holds the boundary: the namespace has no way out, and the dialer judges each
//! connection. The numbers are those of `linux/netlink.h`, `rtnetlink.h` and `nf_tables.h`.

use std::{io, net::Ipv4Addr, os::fd::BorrowedFd};

use ipnet::Ipv4Net;
use rustix::{
    io::Errno,
    net::{RecvFlags, SendFlags, recv, send},
};
use toolpen_policy::network::Network;

use super::routed_ranges;

const AF_INET: u8 = 2;
const NLM_F_REQUEST: u16 = 0x1;
const NLM_F_REPLACE: u16 = 0x100;
const NLM_F_CREATE: u16 = 0x400;
const NLA_F_NESTED: u16 = 0x8000;
const HEADER_BYTES: usize = 16;

/// Sends connections for what `network` allows to `port`. Any other address keeps having no route.
///
/// `netfilter` and `routes` are netlink sockets of those protocols, in the sandbox's namespace.
pub fn redirect(
    netfilter: BorrowedFd,
    routes: BorrowedFd,
    network: &Network,
    port: u16,
) -> io::Result<()> {
    // The rule comes first. Without it, a route would lead to the sandbox's own servers.
    request(netfilter, &redirect_rule(port))?;
    add_routes(routes, network)
}

/// After [`redirect`], does the same for the addresses that `network` has gained.
pub fn add_routes(routes: BorrowedFd, network: &Network) -> io::Result<()> {
    routed_ranges(network).try_for_each(|range| request(routes, &route_to_loopback(range)))
}

fn redirect_rule(port: u16) -> Vec<u8> {
    const NFTABLES: u8 = 10;
    const BATCH_BEGIN: u16 = 0x10;
    const BATCH_END: u16 = 0x11;
    const NEW_TABLE: u8 = 0;
    const NEW_CHAIN: u8 = 3;
    const NEW_RULE: u8 = 6;
    const OUTPUT_HOOK: u32 = 3;
    const REGISTER: u32 = 1;
    const NETWORK_HEADER: u32 = 1;
    const EQUAL: u32 = 0;
    const NOT_EQUAL: u32 = 1;
    const PROTOCOL_OFFSET: u32 = 9;
    const DESTINATION_OFFSET: u32 = 16;
    const TCP: u8 = 6;

    let batch = |edge| message(edge, 0, &[vec![0, 0, 0, NFTABLES]]);
    let create = |what, attributes: &[Vec<u8>]| {
        let body = [vec![AF_INET, 0, 0, 0], text(1, "toolpen"), attributes.concat()];
        message(u16::from_be_bytes([NFTABLES, what]), NLM_F_CREATE, &body)
    };
    let step = |name, arguments: &[Vec<u8>]| nested(1, &[text(1, name), nested(2, arguments)]);
    let value = |kind, bytes: &[u8]| nested(kind, &[attribute(1, bytes)]);
    let require_byte = |offset, operator, byte| {
        let load =
            [number(1, REGISTER), number(2, NETWORK_HEADER), number(3, offset), number(4, 1)];
        let compare = [number(1, REGISTER), number(2, operator), value(3, &[byte])];
        [step("payload", &load), step("cmp", &compare)].concat()
    };
    let hook = nested(4, &[number(1, OUTPUT_HOOK), number(2, 0)]);
    let steps = [
        require_byte(PROTOCOL_OFFSET, EQUAL, TCP),
        require_byte(DESTINATION_OFFSET, NOT_EQUAL, 127),
        step("immediate", &[number(1, REGISTER), value(2, &port.to_be_bytes())]),
        step("redir", &[number(1, REGISTER)]),
    ];
    [
        batch(BATCH_BEGIN),
        create(NEW_TABLE, &[]),
        create(NEW_CHAIN, &[text(3, "output"), hook, text(7, "nat")]),
        create(NEW_RULE, &[text(2, "output"), nested(4, &steps)]),
        batch(BATCH_END),
    ]
    .concat()
}

fn route_to_loopback(range: Ipv4Net) -> Vec<u8> {
    const NEW_ROUTE: u16 = 24;
    const MAIN_TABLE: u8 = 254;
    const STATIC: u8 = 4;
    const LINK_SCOPE: u8 = 253;
    const UNICAST: u8 = 1;
    const DESTINATION: u16 = 1;
    const INTERFACE: u16 = 4;
    const SOURCE: u16 = 7;
    const LOOPBACK_INDEX: u32 = 1;

    let route = [
        vec![
            AF_INET,
            range.prefix_len(),
            0,
            0,
            MAIN_TABLE,
            STATIC,
            LINK_SCOPE,
            UNICAST,
            0,
            0,
            0,
            0,
        ],
        attribute(DESTINATION, &range.network().octets()),
        attribute(INTERFACE, &LOOPBACK_INDEX.to_ne_bytes()),
        attribute(SOURCE, &Ipv4Addr::LOCALHOST.octets()),
    ];
    message(NEW_ROUTE, NLM_F_CREATE | NLM_F_REPLACE, &route)
}

/// The kernel acts during the `send`, and replies only with an error.
fn request(socket: BorrowedFd, messages: &[u8]) -> io::Result<()> {
    send(socket, messages, SendFlags::empty())?;
    let mut reply = [0; HEADER_BYTES + size_of::<i32>()];
    match recv(socket, &mut reply, RecvFlags::DONTWAIT) {
        Ok(_) => {
            let [.., a, b, c, d] = reply;
            Err(io::Error::from_raw_os_error(-i32::from_ne_bytes([a, b, c, d])))
        }
        Err(Errno::AGAIN) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn message(kind: u16, flags: u16, parts: &[Vec<u8>]) -> Vec<u8> {
    let body = parts.concat();
    let length = u32::try_from(HEADER_BYTES + body.len()).unwrap_or(u32::MAX).to_ne_bytes();
    let (flags, sequence_and_sender) = ((flags | NLM_F_REQUEST).to_ne_bytes(), [0; 8]);
    [&length[..], &kind.to_ne_bytes(), &flags, &sequence_and_sender, &body].concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = u16::try_from(4 + value.len()).unwrap_or(u16::MAX).to_ne_bytes();
    let mut bytes = [&length[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | NLA_F_NESTED, &attributes.concat())
}

fn number(kind: u16, value: u32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

fn text(kind: u16, value: &str) -> Vec<u8> {
    attribute(kind, &[value.as_bytes(), b"\0"].concat())
}
