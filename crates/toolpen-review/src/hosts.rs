//! An allow list as sets of hosts: which rules hold which, and examples on both sides of each.

use std::{
    collections::{BTreeSet, HashMap},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;

use toolpen_policy::network::{AddressClass, Endpoint, Host, HostRule, Hosts, METADATA, Network};

/// The first bytes of each block of IPv4 addresses that has another class than the one before.
const V4_BORDERS: [[u8; 2]; 10] = [
    [1, 0],
    [10, 0],
    [100, 64],
    [128, 0],
    [169, 254],
    [172, 16],
    [192, 0],
    [192, 168],
    [198, 18],
    [224, 0],
];
/// The private and the link-local blocks of IPv6.
const V6_BORDERS: [u16; 3] = [0xfc00, 0xfe80, 0xfec0];

/// Finds the rules about a host without asking every rule.
pub(crate) struct Index<'n> {
    /// The first rule of each spelling.
    rules: HashMap<(Hosts, Option<u16>), &'n HostRule>,
    prefixes: BTreeSet<u8>,
    /// The network less its rules, which judges what none of them covers.
    rest: Network,
}

impl<'n> Index<'n> {
    pub(crate) fn of(network: &'n Network) -> Self {
        let rules =
            network.allowed().iter().rev().map(|it| ((it.hosts.clone(), it.port), it)).collect();
        let prefixes =
            network.allowed().iter().filter_map(range_of).map(|it| it.prefix_len()).collect();
        Self { rules, prefixes, rest: network.clone().without_allowed() }
    }

    /// The rules whose spelling holds all of `hosts` on `port`. A `*` does not count for a range.
    pub(crate) fn around(&self, hosts: &Hosts, port: Option<u16>) -> Vec<&'n HostRule> {
        let wider: Vec<_> = match hosts {
            Hosts::Public => vec![Hosts::Public],
            Hosts::Name(name) | Hosts::Below(name) => {
                let above = name.match_indices('.').map(|(at, _)| name[at + 1..].to_owned());
                above.map(Hosts::Below).chain([Hosts::Public, hosts.clone()]).collect()
            }
            Hosts::Range(range) => {
                let prefixes = self.prefixes.range(..=range.prefix_len());
                let ranges = prefixes.filter_map(|it| IpNet::new(range.addr(), *it).ok());
                ranges.map(|it| Hosts::Range(it.trunc())).collect()
            }
        };
        let keys = wider.into_iter().flat_map(|it| [(it.clone(), None), (it, port)]);
        keys.filter_map(|key| self.rules.get(&key).copied()).collect()
    }

    /// The verdict of [`Network::check`].
    pub(crate) fn allows(&self, to: &Endpoint) -> bool {
        let sets = match &to.host {
            Host::Name(name) => vec![Hosts::Name(name.clone())],
            Host::Address(address) => vec![Hosts::Range((*address).into()), Hosts::Public],
        };
        sets.iter().flat_map(|it| self.around(it, Some(to.port))).any(|rule| rule.covers(to))
            || self.rest.check(to).is_ok()
    }
}

pub(crate) fn range_of(rule: &HostRule) -> Option<IpNet> {
    if let Hosts::Range(range) = rule.hosts { Some(range) } else { None }
}

/// Addresses in `range`. For IPv4, one starts each stretch of it that is not public.
pub(crate) fn boundary_addresses(range: IpNet) -> impl Iterator<Item = IpAddr> {
    let v4 = V4_BORDERS.map(|[a, b]| Ipv4Addr::new(a, b, 0, 0).into());
    let v6 = V6_BORDERS.map(|it| Ipv6Addr::new(it, 0, 0, 0, 0, 0, 0, 0).into());
    let borders = [range.network()].into_iter().chain(v4).chain(v6);
    let past_metadata = METADATA.into_iter().filter_map(|it| step(it, 1));
    borders.chain(METADATA).chain(past_metadata).filter(move |it| range.contains(it))
}

/// Whether `*` surely covers all that a rule for `range` does.
pub(crate) fn is_all_public(range: IpNet) -> bool {
    (range.addr().is_ipv4() || range.prefix_len() == 128)
        && boundary_addresses(range)
            .all(|it| matches!(AddressClass::of(it), AddressClass::Public | AddressClass::Loopback))
}

/// The next address, or the one before.
pub(crate) fn step(address: IpAddr, by: i8) -> Option<IpAddr> {
    Some(match address {
        IpAddr::V4(it) => Ipv4Addr::from_bits(it.to_bits().checked_add_signed(by.into())?).into(),
        IpAddr::V6(it) => Ipv6Addr::from_bits(it.to_bits().checked_add_signed(by.into())?).into(),
    })
}

/// Each entry of `allow`, with endpoints in it and just outside it. None is a loopback.
pub fn both_sides(network: &Network) -> impl Iterator<Item = (&HostRule, Vec<Endpoint>)> {
    network.allowed().iter().map(|rule| {
        let hosts = match &rule.hosts {
            Hosts::Public => vec!["example.com".to_owned(), "192.168.0.1".to_owned()],
            Hosts::Name(name) => vec![name.clone(), format!("www.{name}"), format!("x{name}")],
            Hosts::Below(name) => vec![format!("www.{name}"), name.clone(), format!("x{name}")],
            Hosts::Range(range) => {
                let (first, last) = (range.network(), range.broadcast());
                let edges = [Some(first), Some(last), step(first, -1), step(last, 1)];
                edges.iter().flatten().map(IpAddr::to_string).collect()
            }
        };
        let port = rule.port.unwrap_or(443);
        let hosts = hosts.iter().filter_map(|it| it.parse::<Host>().ok());
        let mut sides: Vec<_> =
            hosts.filter(|it| !it.is_loopback()).map(|host| Endpoint { host, port }).collect();
        sides.dedup();
        let other_port = port.checked_add(1).unwrap_or(1);
        sides.extend(sides.first().map(|it| Endpoint { port: other_port, ..it.clone() }));
        (rule, sides)
    })
}

#[cfg(test)]
#[test]
fn every_stretch_of_ipv4_that_is_not_public_starts_at_a_landmark() {
    let boundary_addresses: Vec<_> = boundary_addresses(IpNet::default()).collect();
    for start in (1..=u32::from(u16::MAX)).map(|it| it << 16) {
        let [before, at] = [start - 1, start].map(|it| IpAddr::from(Ipv4Addr::from_bits(it)));
        let class = AddressClass::of(at);
        let is_border = class != AddressClass::of(before)
            && !matches!(class, AddressClass::Public | AddressClass::Loopback);
        assert!(!is_border || boundary_addresses.contains(&at), "{at}");
    }
}
