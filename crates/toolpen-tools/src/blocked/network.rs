//! Explains a failure to reach the network, or to open a socket at all.

use std::net::IpAddr;

use toolpen_policy::{Denial, Guarantee, NetworkMode, Policy};

use super::{
    attempt::Attempt,
    complaints::{Complaint, Symptom},
    judge::{SEE_DOCTOR, without},
};

/// What stands before a host's name in error messages.
const BEFORE_HOST: [&str; 13] = [
    "resolve host: ",
    "resolve hostname ",
    "host address ",
    "EAI_AGAIN ",
    "ENOTFOUND ",
    "ENETUNREACH ",
    "EPERM ",
    "EACCES ",
    "connect to ",
    "host=",
    "resolving ",
    "/dev/tcp/",
    "://",
];
/// Programs and subcommands that fetch the URL which they are given.
const FETCHERS: [&str; 7] = ["curl", "wget", "clone", "fetch", "pull", "ls-remote", "install"];
const ABOUT_SOCKETS: [&str; 5] = ["socket", "listen", "bind", "connect", "dial "];
const MAX_SEARCHED_BYTES: usize = 16 * 1024;

pub(super) fn failure(
    complaint: &Complaint,
    attempt: &Attempt,
    policy: &Policy,
    missing: &[Guarantee],
) -> Option<Denial> {
    if policy.network().mode() == NetworkMode::Host {
        return None;
    }
    let host = host(complaint, attempt);
    if host.is_some_and(is_loopback) {
        return no_loopback(host, policy, missing);
    }
    // With a proxy, a plain failure to connect is the proxy's to explain.
    let went_directly = host.is_some_and(|it| complaint.line.contains(&format!("connect to {it}")))
        && !["prox", "Prox", "127.0.0.1"].iter().any(|word| complaint.line.contains(word));
    let is_cut_off =
        went_directly || host.is_some() && policy.network().mode() == NetworkMode::None;
    (is_cut_off || complaint.symptom == Symptom::NoRoute)
        .then(|| policy.network().refuse_direct(host))
}

/// For a program that failed without a word that we could see, as all do under `run`.
pub(super) fn suspect(attempt: &Attempt, policy: &Policy) -> Option<Denial> {
    let (before, url) = start(attempt.source).split_once("://")?;
    let fetches = before.split([' ', '\'', '/']).any(|word| FETCHERS.contains(&word));
    let host = host_at(url).filter(|host| fetches && !is_loopback(host))?;
    (policy.network().mode() == NetworkMode::None)
        .then(|| policy.network().refuse_direct(Some(host)))
}

/// For "Permission denied" with no path, on a host where the sandbox may open no socket.
pub(super) fn refused_socket(
    complaint: &Complaint,
    attempt: &Attempt,
    policy: &Policy,
    missing: &[Guarantee],
) -> Option<Denial> {
    let mut lines = complaint.above.lines().rev().take(6).chain([complaint.line]);
    let is_about_sockets = lines.any(|line| ABOUT_SOCKETS.iter().any(|word| line.contains(word)))
        || start(attempt.source).contains("socket");
    if !is_about_sockets || policy.network().mode() == NetworkMode::Host {
        return None;
    }
    let host = host(complaint, attempt);
    let denial = no_loopback(host, policy, missing)?;
    Some(if host.is_none_or(is_loopback) { denial } else { policy.network().refuse_direct(host) })
}

fn no_loopback(host: Option<&str>, policy: &Policy, missing: &[Guarantee]) -> Option<Denial> {
    let otherwise = match policy.network().has_ceiling() {
        true => "",
        false => "; or `mode = \"host\"` under [network] opens the host's whole network",
    };
    missing.contains(&Guarantee::Loopback).then(|| Denial {
        access: "connect".to_owned(),
        target: host.unwrap_or("localhost").to_owned(),
        rule: without(Guarantee::Loopback, "shutting off the network shuts off every socket"),
        remedy: format!("{SEE_DOCTOR}{otherwise}"),
    })
}

fn host<'a>(complaint: &Complaint<'a>, attempt: &Attempt<'a>) -> Option<&'a str> {
    let source = start(attempt.source);
    let after = |text: &'a str, mark: &str| host_at(text.split_once(mark)?.1);
    let in_line = BEFORE_HOST.iter().find_map(|mark| after(complaint.line, mark));
    // As in Python's `create_connection(("example.com", 80))`.
    let in_source = || ["://", "/dev/tcp/", "(('", "((\""].iter().find_map(|it| after(source, it));
    in_line.or_else(in_source)
}

/// The host with which `text` begins, less any user name and password.
fn host_at(text: &str) -> Option<&str> {
    let text = text.trim_start_matches(['\'', '"', '‘']);
    let authority = text.split(['/', ' ', '\n', '\'', '"']).next()?.rsplit('@').next()?;
    if let Some(address) = authority.strip_prefix('[') {
        return address.split(']').next().filter(|it| it.parse::<IpAddr>().is_ok());
    }
    let host = authority.split(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '-').next();
    host.filter(|host| host.len() <= 253 && (host.contains('.') || *host == "localhost"))
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback() || it.is_unspecified())
}

fn start(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_SEARCHED_BYTES)]
}
