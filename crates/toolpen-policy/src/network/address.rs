//! Tells public addresses from those that lead into the host or its network.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::Ipv4Net;

/// Where clouds hand out a machine's credentials.
#[doc(hidden)]
pub const METADATA: [IpAddr; 9] = [
    IpAddr::V4(Ipv4Addr::new(169, 254, 169, 254)),
    // Amazon's containers and pods.
    IpAddr::V4(Ipv4Addr::new(169, 254, 170, 2)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 170, 23)),
    // Alibaba's, Oracle's, and Azure's, which lies in a public range.
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

const NOT_PUBLIC_V4: [(Ipv4Net, AddressClass); 10] = [
    (block(0, 0, 8), AddressClass::Loopback),
    (block(127, 0, 8), AddressClass::Loopback),
    (block(10, 0, 8), AddressClass::Private),
    (block(172, 16, 12), AddressClass::Private),
    (block(192, 168, 16), AddressClass::Private),
    // Carriers' and overlay networks.
    (block(100, 64, 10), AddressClass::Private),
    // The range for benchmarks, which VPNs borrow.
    (block(198, 18, 15), AddressClass::Private),
    (block(169, 254, 16), AddressClass::LinkLocal),
    // The IETF's protocol assignments.
    (block(192, 0, 24), AddressClass::Reserved),
    (block(224, 0, 3), AddressClass::Reserved),
];

const fn block(first: u8, second: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(first, second, 0, 0), prefix)
}

/// The public addresses in `range`, as few ranges.
pub(super) fn public_parts(range: Ipv4Net) -> Vec<Ipv4Net> {
    let splits_it = |other: Ipv4Net| other != range && range.contains(&other);
    let is_mixed = NOT_PUBLIC_V4.iter().any(|(block, _)| splits_it(*block))
        || METADATA.iter().any(|it| matches!(it, IpAddr::V4(it) if splits_it((*it).into())));
    if is_mixed {
        let halves = range.subnets(range.prefix_len() + 1).into_iter().flatten();
        return halves.flat_map(public_parts).collect();
    }
    let is_public = AddressClass::of(range.network().into()) == AddressClass::Public;
    Vec::from_iter(is_public.then_some(range))
}

/// What kind of place an address is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum AddressClass {
    /// Somewhere on the internet.
    Public,
    /// This machine, which `0.0.0.0` also reaches.
    Loopback,
    /// A company's, a home's or a carrier's own network.
    Private,
    /// The local link.
    LinkLocal,
    /// A cloud's metadata service.
    Metadata,
    /// Multicast, broadcast, and what is not assigned.
    Reserved,
}

impl AddressClass {
    /// An IPv6 address that carries an IPv4 one is judged by that.
    pub fn of(address: IpAddr) -> Self {
        match address {
            _ if METADATA.contains(&address) => Self::Metadata,
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        let block = NOT_PUBLIC_V4.iter().find(|(block, _)| block.contains(&address));
        block.map_or(Self::Public, |(_, class)| *class)
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        let carried = |high: u16, low: u16| {
            Self::of(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
        };
        match address.segments() {
            [0, 0, 0, 0, 0, 0, 0, 0 | 1] => Self::Loopback,
            // Mapped, NAT64 and 6to4.
            [0, 0, 0, 0, 0, 0xffff, high, low]
            | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
            | [0x2002, high, low, ..] => carried(high, low),
            // The range for benchmarks.
            [0x2001, 2, 0, ..] => Self::Private,
            // AMT and AS112, which are on the internet in IPv4 too.
            [0x2001, 3, ..] | [0x2001, 4, 0x112, ..] => Self::Public,
            // The IETF's other assignments, such as Teredo, which tunnels to wherever it is told.
            [0x2001, 0..0x200, ..] => Self::Reserved,
            [0x2000..0x4000, ..] => Self::Public,
            [0xfc00..0xfe00 | 0xfec0..0xff00, ..] | [0x64, 0xff9b, 1, ..] => Self::Private,
            [0xfe80..0xfec0, ..] => Self::LinkLocal,
            _ => Self::Reserved,
        }
    }
}

impl fmt::Display for AddressClass {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Public => "public",
            Self::Loopback => "loopback",
            Self::Private => "private",
            Self::LinkLocal => "link-local",
            Self::Metadata => "cloud metadata",
            Self::Reserved => "reserved",
        })
    }
}
