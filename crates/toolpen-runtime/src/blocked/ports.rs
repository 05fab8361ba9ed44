//! Offers `host_ports` when a client was refused on a port where the host has a server.

use std::{collections::BTreeSet, fs, net::IpAddr};

use toolpen_policy::{Denial, Policy, network::Endpoint};

use super::MAX_CANDIDATES;

const REFUSED: [&str; 5] = [
    "onnection refused",
    "ECONNREFUSED",
    "Failed to connect to",
    "Can't connect to",
    "CONNECTION_REFUSED",
];
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// What may stand between the host and its port, as in `"localhost" (127.0.0.1), port 5432`.
const BETWEEN: [&str; 5] = ["127.0.0.1", "::1", "port", "-p", "/"];
const MAX_SOURCE_BYTES: usize = 16 * 1024;
const LISTENING: &str = "0A";

/// The host's sockets are read from a table. Nothing is connected to.
pub(super) fn unlisted(output: &str, source: &str, policy: &Policy) -> Vec<Denial> {
    if !REFUSED.iter().any(|phrase| output.contains(phrase)) {
        return Vec::new();
    }
    let mut ports = loopback_ports(output);
    if ports.is_empty() {
        // Python's error does not name the address.
        ports = loopback_ports(&source[..source.floor_char_boundary(MAX_SOURCE_BYTES)]);
    }
    let refusal = |port| {
        let denial = policy.network().check(&Endpoint::parse("localhost", port).ok()?).err()?;
        Some((port, denial))
    };
    let mut refused: Vec<_> = ports.into_iter().filter_map(refusal).collect();
    if !refused.is_empty() {
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
        let lines = tables.iter().flatten().flat_map(|table| table.lines());
        let listening: BTreeSet<_> = lines.filter_map(port_on_loopback).collect();
        refused.retain(|(port, _)| listening.contains(port));
    }
    refused.into_iter().map(|(_, denial)| denial).take(MAX_CANDIDATES).collect()
}

/// The ports that follow a name of the loopback in `text`.
fn loopback_ports(text: &str) -> BTreeSet<u16> {
    let port_at = |mut rest: &str| loop {
        let shorter = BETWEEN.iter().find_map(|word| rest.strip_prefix(word));
        match shorter.or_else(|| rest.strip_prefix([' ', ':', ',', '=', '"', '\'', '(', ')', ']']))
        {
            Some(shorter) => rest = shorter,
            None => break rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok(),
        }
    };
    let mentions = LOOPBACK.iter().flat_map(|host| text.split(host).skip(1).take(MAX_CANDIDATES));
    mentions.filter_map(port_at).filter(|port| *port != 0).collect()
}

/// The port in a line of the kernel's table, if a server takes connections to `localhost` there.
fn port_on_loopback(line: &str) -> Option<u16> {
    let mut fields = line.split_whitespace().skip(1);
    let (address, port) = fields.next()?.split_once(':')?;
    fields.nth(1).filter(|state| *state == LISTENING)?;
    // Each group of four bytes is printed as a number in the machine's own order.
    let word = |at| Some(u32::from_str_radix(address.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes: Vec<u8> = (0..address.len()).step_by(8).map_while(word).flatten().collect();
    let v4 = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let address = v4.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    let address = address.to_canonical();
    let answers = address.is_unspecified() || LOOPBACK.contains(&address.to_string().as_str());
    u16::from_str_radix(port, 16).ok().filter(|_| answers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_found_in_each_clients_words() {
        for text in [
            "Failed to connect to localhost port 5432 after 0 ms",
            "server at \"localhost\" (127.0.0.1), port 5432 failed: Connection refused",
            "connect ECONNREFUSED ::1:5432",
            "dial tcp [::1]:5432: connect: connection refused",
            "HTTPConnectionPool(host='localhost', port=5432): Max retries exceeded",
            "create_connection(('127.0.0.1', 5432))",
            "/dev/tcp/127.0.0.1/5432: Connection refused",
        ] {
            assert_eq!(loopback_ports(text), [5432].into(), "{text}");
        }
        assert!(loopback_ports("example.com:5432 and localhost refused 3 times").is_empty());
    }
}
