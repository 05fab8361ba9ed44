//! Probes `[network]` from inside. Nothing is looked up, and no connection leaves toolpen's own sockets.

use std::{
    iter,
    net::{Ipv4Addr, TcpListener},
};

use toolpen_net::Route;
use toolpen_policy::{
    NetworkMode,
    network::{Endpoint, Host, Network},
};
use toolpen_protocol::probe::Question;
use toolpen_review::{
    hosts::both_sides,
    verify::{Probe, Status},
};
use toolpen_sandbox::Mechanism;

use super::{proxy::ProxyAddress, sandbox::Sandbox};
use crate::Error;

/// Keeps a question and its answer well inside a frame.
const REQUESTS_AT_ONCE: usize = 500;

pub(super) async fn probes(network: &Network, sandbox: &Sandbox) -> Result<Vec<Probe>, Error> {
    let (mode, is_open) =
        (format!("network mode \"{}\"", network.mode()), network.mode() == NetworkMode::Host);
    let direct =
        |seen| Probe::new(mode.clone(), "connect", "the host's loopback".to_owned(), is_open, seen);
    let listening = own_listener(network);
    let port = listening.as_ref().map(|(port, _)| *port);
    let is_reached = sandbox.ask(Question { port, ..Question::default() }).await?.connected;
    let mut probes = vec![match port {
        Some(_) => direct(Some(is_reached)),
        None => direct(None).because(Status::Untested, "this host has no loopback to listen on"),
    }];
    if network.mode() == NetworkMode::Allowlist {
        let sides = both_sides(network);
        let sides =
            sides.flat_map(|(rule, sides)| sides.into_iter().map(move |to| (rule.to_string(), to)));
        let unlisted = [named("unlisted.invalid", 443)]
            .into_iter()
            .chain(port.map(|it| named("localhost", it)));
        let asked: Vec<_> = sides.chain(unlisted.map(|to| (mode.clone(), to))).collect();
        for some in asked.chunks(REQUESTS_AT_ONCE) {
            probes.extend(ask_the_proxy(network, sandbox, some).await?);
        }
    }
    let has_own_loopback = sandbox.findings.mechanism() != Mechanism::Landlock && !is_reached;
    for port in network.host_ports() {
        let (rule, to) = (
            format!("network.host_ports {} ({})", port.number, port.origin),
            named("localhost", port.number),
        );
        let probe =
            |seen| Probe::new(rule, "connect", to.to_string(), network.check(&to).is_ok(), seen);
        probes.push(if has_own_loopback {
            sandbox
                .ask(Question { requests: vec![(to.port, String::new())], ..Question::default() })
                .await?;
            probe(Some(sandbox.openings.take().contains(&(Route::HostPort, to.clone()))))
        } else {
            probe(None).because(Status::Untested, "a probe would reach the host's service itself")
        });
    }
    for port in network.published() {
        let rule = format!("network.publish {} ({})", port.number, port.origin);
        let probe = Probe::new(rule, "publish", format!("localhost:{}", port.number), true, None);
        probes
            .push(probe.because(Status::Untested, "the port is left to the sessions that use it"));
    }
    Ok(probes)
}

/// Its port means nothing else inside.
fn own_listener(network: &Network) -> Option<(u16, TcpListener)> {
    let listeners = iter::from_fn(|| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).ok()?;
        Some((listener.local_addr().ok()?.port(), listener))
    });
    listeners.take(16).find(|(port, _)| network.host_ports().iter().all(|it| it.number != *port))
}

async fn ask_the_proxy(
    network: &Network,
    sandbox: &Sandbox,
    asked: &[(String, Endpoint)],
) -> Result<Vec<Probe>, Error> {
    let requests = sandbox.proxy.iter().flat_map(|ProxyAddress { port, login }| {
        asked.iter().map(move |(_, to)| (*port, format!("CONNECT {to} HTTP/1.1\r\n{login}\r\n")))
    });
    let replies = sandbox
        .ask(Question { requests: requests.collect(), ..Question::default() })
        .await?
        .replies;
    let opened = sandbox.openings.take();
    let probes = asked.iter().enumerate().map(|(at, (rule, to))| {
        let probe = |seen| {
            Probe::new(rule.clone(), "connect", to.to_string(), network.check(to).is_ok(), seen)
        };
        if opened.iter().any(|(_, it)| it == to) {
            probe(Some(true))
        } else if replies.get(at).is_some_and(|reply| reply.starts_with("HTTP/1.1 403 ")) {
            probe(Some(false))
        } else {
            probe(None).because(Status::Mismatch, "the proxy gave no verdict")
        }
    });
    Ok(probes.collect())
}

fn named(name: &str, port: u16) -> Endpoint {
    Endpoint { host: Host::Name(name.to_owned()), port }
}
