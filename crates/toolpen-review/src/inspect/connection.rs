//! Why one connection is allowed or refused, and how far that holds.

use super::{
    Enforcement::{Allowed, Enforced},
    Explanation,
    effective::requests_of,
};
use toolpen_policy::{
    Guarantee, NetworkMode, Policy,
    network::{Endpoint, Host, Network, Port},
};

pub(super) fn explain_connection(policy: &Policy, to: &Endpoint) -> Explanation {
    let network = policy.network();
    let (rule, commands, remedy) = match network.check(to) {
        _ if network.mode() == NetworkMode::Host => {
            let detail = "they share the host's network, its loopback included";
            (network.mode_as_rule(), Allowed.because(detail), None)
        }
        verdict if to.host.is_loopback() => {
            let (rule, detail) = loopback(network, to, verdict.is_ok());
            (rule, Allowed.because(detail), None)
        }
        Ok(()) => {
            let rule =
                network.rule_for(to).map_or_else(|| network.mode_as_rule(), ToString::to_string);
            let detail = match to.host {
                Host::Name(_) => {
                    "through the proxy, which checks the name's addresses at connection time: one that is not public needs a rule of its own"
                }
                Host::Address(address) if address.is_ipv4() => {
                    "through the proxy, or over plain TCP"
                }
                Host::Address(_) => "through the proxy; a program that ignores it reaches nothing",
            };
            (rule, Allowed.because(detail), None)
        }
        Err(denial) => {
            let detail = match network.mode() {
                NetworkMode::Allowlist => "the proxy refuses it, and there is no other way out",
                _ => "they have a loopback of their own, and no other network",
            };
            (denial.rule, Enforced.because(detail), Some(denial.remedy))
        }
    };
    Explanation {
        access: "connect".to_owned(),
        target: to.to_string(),
        real_path: None,
        allowed: remedy.is_none(),
        rule,
        overrode: Vec::new(),
        lifts: Vec::new(),
        routes: (network.credentials().iter().filter(|route| route.endpoint() == *to))
            .map(|route| format!("{route} carries {:?}", requests_of(route)))
            .collect(),
        remedy,
        commands,
        local: "not enforced: commands have the host's whole network",
        without_namespaces: without_namespaces(policy),
    }
}

/// A command always has a loopback. The question is whose.
fn loopback(network: &Network, to: &Endpoint, is_the_hosts: bool) -> (String, String) {
    let port = to.port;
    let entry = |key, ports: &[Port]| {
        let found = ports.iter().find(|it| it.number == port)?;
        Some(format!("network.{key} {port} ({})", found.origin))
    };
    let own = "the sandbox's own loopback";
    match (entry("host_ports", network.host_ports()), entry("publish", network.published())) {
        (Some(rule), _) if is_the_hosts => {
            (rule, "it leads to this port on the host's loopback".to_owned())
        }
        (_, Some(rule)) => (rule, format!("{own}; a server there is also shown on the host's")),
        _ => {
            let detail = match network.refusal(to).filter(|refusal| refusal.is_by_floor()) {
                Some(refusal) => format!("is ruled out by {}", refusal.cause),
                None => format!("needs `host_ports = [{port}]`"),
            };
            (network.mode_as_rule(), format!("only {own}: a server of the host's {detail}"))
        }
    }
}

fn without_namespaces(policy: &Policy) -> Option<&'static str> {
    Some(match policy.network().mode() {
        NetworkMode::Host => return None,
        _ if !policy.network().has_routes() => {
            "commands have no network at all, not even a loopback"
        }
        _ if policy.is_optional(Guarantee::NetworkAddresses) => {
            "only ports are enforced: the proxy's, and those in `host_ports` and `publish`, are open at every address"
        }
        _ if policy.floor().requires(Guarantee::NetworkAddresses).is_some() => {
            "only ports could be enforced, so the floor lets no sandbox start"
        }
        _ => {
            "only ports could be enforced, so no sandbox starts unless `network-addresses` is optional"
        }
    })
}
