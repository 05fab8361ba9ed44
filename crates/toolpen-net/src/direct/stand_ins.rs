//! The addresses that stand for allowed names inside one sandbox.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr},
};

use ipnet::Ipv4Net;
use parking_lot::Mutex;
use toolpen_policy::network::{Endpoint, Host, Network};

/// Kept for benchmarks by RFC 2544, so no server on the internet has one.
const RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 16);
const FIRST: u32 = RANGE.addr().to_bits() + 1;

/// The addresses that a sandbox has a route to: the stand-ins, and those that `network` allows.
pub fn routed_ranges(network: &Network) -> impl Iterator<Item = Ipv4Net> + use<> {
    network.allowed_ipv4_ranges().into_iter().chain([RANGE])
}

/// An address keeps its name for the whole session, since a program may remember it that long.
#[derive(Default)]
pub(crate) struct StandIns(Mutex<Table>);

#[derive(Default)]
struct Table {
    addresses: HashMap<String, Ipv4Addr>,
    /// In the order of their addresses.
    names: Vec<String>,
}

impl StandIns {
    /// `None` once the range is used up.
    pub(super) fn address_for(&self, name: &str) -> Option<Ipv4Addr> {
        let Table { addresses, names } = &mut *self.0.lock();
        if let Some(known) = addresses.get(name) {
            return Some(*known);
        }
        let next = Ipv4Addr::from_bits(FIRST + u32::try_from(names.len()).ok()?);
        RANGE.contains(&next).then(|| {
            addresses.insert(name.to_owned(), next);
            names.push(name.to_owned());
            next
        })
    }

    pub(super) fn name_of(&self, address: Ipv4Addr) -> Option<String> {
        let index = usize::try_from(address.to_bits().checked_sub(FIRST)?).ok()?;
        self.0.lock().names.get(index).cloned()
    }

    /// `to`, with the name in place of its stand-in. Any other host is left as it is.
    pub(crate) fn reveal(&self, to: Endpoint) -> Endpoint {
        let Host::Address(IpAddr::V4(address)) = to.host else { return to };
        Endpoint { host: self.name_of(address).map_or(to.host, Host::Name), port: to.port }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::endpoint;

    #[test]
    fn an_address_never_changes_its_name_even_when_the_range_is_used_up() {
        let stand_ins = StandIns::default();
        let first = stand_ins.address_for("a.example").unwrap();
        let others = (0..).map_while(|it| stand_ins.address_for(&format!("{it}.example")));
        assert_eq!(others.filter(|it| *it != first && RANGE.contains(it)).count(), 65_534);
        assert_eq!(stand_ins.address_for("a.example"), Some(first));
        assert_eq!(stand_ins.reveal(endpoint(&format!("{first}:22"))), endpoint("a.example:22"));
    }

    #[test]
    fn a_host_that_is_no_stand_in_is_left_as_it_is() {
        let stand_ins = StandIns::default();
        stand_ins.address_for("a.example");
        for other in ["198.18.0.0", "198.18.0.2", "192.0.2.1", "203.0.113.1", "[::1]", "b.example"]
        {
            assert_eq!(stand_ins.reveal(endpoint(other)), endpoint(other));
        }
    }
}
