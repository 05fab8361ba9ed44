//! The variables that tell commands where the host side listens.

use std::{io, net::SocketAddr};

use rustix::rand::{GetRandomFlags, getrandom};
use toolpen_tools::Setup;

const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1,0.0.0.0,.localhost";

/// These replace what the policy passes or sets, since no other proxy can be reached.
pub(super) fn point_at_proxy(setup: &mut Setup, login: &str, address: SocketAddr) {
    let url = format!("http://{login}{address}");
    let named = PROXY_VARIABLES.map(|name| (name, url.as_str())).into_iter();
    for (name, value) in named.chain([("NO_PROXY", NOT_PROXIED)]) {
        set(setup, name, value);
        set(setup, &name.to_lowercase(), value);
    }
    // Node's own fetch ignores the others without this.
    set(setup, "NODE_USE_ENV_PROXY", "1");
    setup.proxy_port = Some(address.port());
}

/// Keeps a proxy of the host's from being asked for the loopback, stand-in token and all.
pub(super) fn exempt_loopback(setup: &mut Setup) {
    let value_of = |wanted: &str| {
        let mut named = setup.env.iter().filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
        named.find_map(|(_, value)| value.to_str().filter(|it| !it.is_empty()))
    };
    let exempt = value_of("NO_PROXY").unwrap_or("localhost");
    let is_exempt = exempt.split(',').any(|it| matches!(it, "*" | "127.0.0.1"));
    if !is_exempt && PROXY_VARIABLES.into_iter().any(|name| value_of(name).is_some()) {
        let list = format!("{exempt},127.0.0.1");
        ["NO_PROXY", "no_proxy"].into_iter().for_each(|name| set(setup, name, &list));
    }
}

pub(super) fn set(setup: &mut Setup, name: &str, value: &str) {
    setup.env.retain(|(other, _)| other != name);
    setup.env.push((name.into(), value.into()));
}

pub(crate) fn random_token() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}
