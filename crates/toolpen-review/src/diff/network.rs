//! The connections that one policy allows and another does not.
//!
//! Only endpoints are compared. A name gains an address only through a rule that covers the address
//! itself, and that rule is then a gain of its own.

use std::{
    collections::{BTreeSet, HashSet},
    net::IpAddr,
};

use ipnet::IpNet;

use super::{Change, Side};
use crate::hosts::{Index, boundary_addresses, range_of, step};
use toolpen_policy::{
    NetworkMode, Origin,
    network::{Endpoint, Host, HostRule, Hosts, Network},
};

/// What `to` allows and `from` does not.
pub(super) fn gains(from: &Network, to: &Network) -> Vec<Change> {
    if from.mode() == NetworkMode::Host {
        return Vec::new();
    }
    let (before, mut changes) = (OldNetwork::new(from), Vec::new());
    let mut add = |access, example: Option<Endpoint>, rule, origin: &Origin| {
        let (example, origin) = (example.map(|it| it.to_string()), origin.clone());
        changes.push(Change { area: "network", access, example, rule, origin, side: Side::New });
    };
    let localhost = |port| named("localhost", port);
    if let Some(origin) = to.mode_origin().filter(|_| to.mode() == NetworkMode::Host) {
        let mut examples = [named("example.com", 443)].into_iter().chain((22..).map(localhost));
        let example = examples.find(|it| !before.index.allows(it));
        add("connect", example, "mode = \"host\"".to_owned(), origin);
    }
    for rule in to.allowed() {
        let example = before.newly_allowed(rule);
        if example.is_some() || !before.surely_covers(rule) {
            add("connect", example, format!("allow {:?}", rule.text), &rule.origin);
        }
    }
    for port in to.host_ports().iter().filter(|it| !before.index.allows(&localhost(it.number))) {
        let rule = format!("host_ports {}", port.number);
        add("connect", Some(localhost(port.number)), rule, &port.origin);
    }
    for port in to
        .published()
        .iter()
        .filter(|it| from.published().iter().all(|old| old.number != it.number))
    {
        let rule = format!("publish {}", port.number);
        add("publish", Some(localhost(port.number)), rule, &port.origin);
    }
    changes
}

fn named(name: &str, port: u16) -> Endpoint {
    Endpoint { host: Host::Name(name.to_owned()), port }
}

/// The policy that is gained upon.
struct OldNetwork<'n> {
    index: Index<'n>,
    /// One that no rule names. What is allowed on it is allowed on all.
    spare_port: Option<u16>,
    /// One that starts no rule's name, so that only a wildcard covers a name that starts with it.
    spare_label: String,
    /// The address after each range.
    past_ranges: BTreeSet<IpAddr>,
}

impl<'n> OldNetwork<'n> {
    fn new(network: &'n Network) -> Self {
        let ports: HashSet<_> = network.allowed().iter().filter_map(|rule| rule.port).collect();
        let labels = network.allowed().iter().filter_map(|rule| match &rule.hosts {
            Hosts::Name(name) => name.split('.').next(),
            _ => None,
        });
        let (labels, mut spare_label, mut tries) =
            (labels.collect::<HashSet<_>>(), "any".to_owned(), 0);
        while labels.contains(spare_label.as_str()) {
            tries += 1;
            spare_label = format!("any{tries}");
        }
        let ranges = network.allowed().iter().filter_map(range_of);
        Self {
            index: Index::of(network),
            spare_port: [443, 80].into_iter().chain(1..=u16::MAX).find(|it| !ports.contains(it)),
            spare_label,
            past_ranges: ranges.filter_map(|range| step(range.broadcast(), 1)).collect(),
        }
    }

    /// An endpoint that `rule` covers, and this policy refuses.
    fn newly_allowed(&self, rule: &HostRule) -> Option<Endpoint> {
        if !self.index.around(&rule.hosts, rule.port).is_empty() {
            return None;
        }
        let ports = rule.port.map_or([Some(443), self.spare_port], |port| [Some(port), None]);
        let is_new = |to: &Endpoint| rule.covers(to) && !self.index.allows(to);
        ports.into_iter().flatten().find_map(|port| {
            let names = match &rule.hosts {
                Hosts::Public => vec!["example.com".to_owned(), self.spare_label.clone()],
                Hosts::Name(name) => vec![name.clone()],
                Hosts::Below(name) => vec![format!("{}.{name}", self.spare_label)],
                Hosts::Range(range) => {
                    let starts = boundary_addresses(*range).chain(self.seams(*range));
                    let starts = starts.filter(|it| it.to_canonical() == *it);
                    return starts
                        .map(|it| Endpoint { host: Host::Address(it), port })
                        .find(is_new);
                }
            };
            names.iter().map(|name| named(name, port)).find(is_new)
        })
    }

    /// Whether the lack of a [`Self::newly_allowed`] proves that there is none.
    fn surely_covers(&self, rule: &HostRule) -> bool {
        let Some(port) = rule.port.or(self.spare_port) else {
            return !self.index.around(&rule.hosts, None).is_empty();
        };
        // The classes of IPv6 have more borders than there are boundary_addresses, so only ranges count.
        let Some(range) = range_of(rule).filter(|it| it.addr().is_ipv6() && it.prefix_len() < 128)
        else {
            return true;
        };
        let mut starts = [range.network()].into_iter().chain(self.seams(range));
        starts.all(|it| !self.index.around(&Hosts::Range(it.into()), Some(port)).is_empty())
    }

    /// Where, inside `range`, one of this policy's ranges has just ended.
    fn seams(&self, range: IpNet) -> impl Iterator<Item = IpAddr> {
        self.past_ranges.range(range.network()..=range.broadcast()).copied()
    }
}
