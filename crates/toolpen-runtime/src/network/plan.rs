//! The sockets that a sandbox's network needs, some made before its launch and some after.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket},
    os::fd::OwnedFd,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use toolpen_net::{CredentialRoute, Secret, Upstream};
use toolpen_policy::{NetworkMode, network::Port};
use toolpen_sandbox::{Gate, Mechanism, SocketKind, broker::DirectRelay};
use toolpen_tools::Setup;

use super::{
    credentials,
    direct::Direct,
    variables::{point_at_proxy, random_token},
};
use crate::Error;

pub(super) const V4: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
pub(super) const V6: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);
/// Above the ports that the kernel hands out, and far from those that servers choose.
const PROXY_PORT: u16 = 61080;
const BACKLOG: i32 = 4096;

/// What a listener is for.
pub(super) enum Service {
    /// With the `Proxy-Authorization` that it needs.
    Proxy(Option<String>),
    /// Takes the connections of programs that ignore the proxy.
    Direct,
    /// The same under the broker, with the token that it greets with.
    Brokered(String),
    Credential(Box<CredentialRoute>),
    HostPort(u16),
    Publish(u16),
}

/// The network of one launch. Under the mode `none` with no ports, it is empty and costs nothing.
#[derive(Default)]
pub(crate) struct Plan {
    pub(super) gate: Option<Gate>,
    pub(super) listeners: Vec<(Service, TcpListener)>,
    /// Where the sandbox's servers listen on the host's loopback, under the broker.
    pub(super) session_addresses: Option<[IpAddr; 2]>,
    /// Where the sandbox's name server listens.
    pub(super) resolver: Option<UdpSocket>,
    /// By the name of their credentials.
    pub(super) secrets: HashMap<String, Secret>,
    /// What the policy asks for, and this session goes without.
    pub warnings: Vec<String>,
    /// What the gate has been asked for, in order.
    inside: Vec<(Service, SocketAddr)>,
    /// It has asked the gate for more, after those.
    direct: Option<Direct>,
}

impl Plan {
    /// Points `setup` at the proxy and the routes. Returns the keeper's end of the gate too, if
    /// there is one. A launch that is tried again calls this again.
    pub(crate) fn make(setup: &mut Setup) -> Result<(Self, Option<OwnedFd>), Error> {
        let (mut plan, mode) = (Self::default(), setup.policy.network().mode());
        setup.direct = None;
        let has_proxy = setup.confined && mode == NetworkMode::Allowlist;
        plan.warnings.extend(has_proxy.then(|| Upstream::of_host().warning()).flatten());
        let has_own_loopback = setup.confined
            && mode != NetworkMode::Host
            && setup.findings.mechanism() == Mechanism::Mounts;
        if !has_own_loopback {
            if setup.confined && setup.findings.mechanism() == Mechanism::Broker {
                setup
                    .policy
                    .network()
                    .published()
                    .iter()
                    .try_for_each(|port| plan.publish(port))?;
                plan.relay_for_broker(setup, has_proxy).map_err(failed)?;
            }
            plan.listen_beside_the_host(setup, has_proxy).map_err(failed)?;
        } else if setup.policy.network().has_routes() {
            setup.policy.network().published().iter().try_for_each(|port| plan.publish(port))?;
            let theirs = plan.ask_for_sockets_inside(setup, has_proxy).map_err(failed)?;
            return Ok((plan, Some(theirs)));
        }
        if setup.confined
            && setup.findings.mechanism() == Mechanism::Mounts
            && setup.policy.grant_program().is_some()
        {
            let (gate, theirs) = Gate::new().map_err(failed)?;
            plan.gate = Some(gate);
            return Ok((plan, Some(theirs)));
        }
        Ok((plan, None))
    }

    fn ask_for_sockets_inside(
        &mut self,
        setup: &mut Setup,
        has_proxy: bool,
    ) -> io::Result<OwnedFd> {
        let network = setup.policy.network().clone();
        for &Port { number, .. } in network.host_ports() {
            self.inside.extend([V4, V6].map(|ip| (Service::HostPort(number), (ip, number).into())));
        }
        let named = || network.host_ports().iter().chain(network.published());
        let mut free = (PROXY_PORT..).filter(|port| named().all(|it| it.number != *port));
        let mut next_address = || SocketAddr::new(V4, free.next().unwrap_or(0));
        let (proxy, direct) = (next_address(), next_address());
        let addresses = Vec::from_iter(network.credentials().iter().map(|_| next_address()));
        for route in credentials::point_at_routes(setup, &addresses, false)? {
            let address = route.address;
            self.inside.push((Service::Credential(route.into()), address));
        }
        if has_proxy {
            self.inside.extend([(Service::Proxy(None), proxy), (Service::Direct, direct)]);
            self.direct = Some(Direct { network, port: direct.port() });
            point_at_proxy(setup, "", proxy);
        }
        let (gate, theirs) = Gate::new()?;
        let listeners = self.inside.iter().map(|(_, address)| SocketKind::tcp_for(address.ip()));
        let mut sockets = listeners.chain(self.direct.iter().flat_map(|_| Direct::SOCKETS));
        sockets.try_for_each(|kind| gate.ask(kind))?;
        self.gate = Some(gate);
        Ok(theirs)
    }

    /// The loopback is the host's own, so ports need no joining.
    fn listen_beside_the_host(&mut self, setup: &mut Setup, has_proxy: bool) -> io::Result<()> {
        let (mut listeners, mut addresses) = (Vec::<TcpListener>::new(), Vec::new());
        for _ in setup.policy.network().credentials() {
            addresses.push(listeners.push_mut(listen_on_host((V4, 0).into())?).local_addr()?);
        }
        let routes = credentials::point_at_routes(setup, &addresses, true)?.into_iter();
        self.listeners.extend(routes.map(|route| Service::Credential(route.into())).zip(listeners));
        if has_proxy { self.share_proxy(setup) } else { Ok(()) }
    }

    /// Listens inside. Call it once the sandbox is up, and before it runs a command.
    pub(super) fn complete(&mut self) -> io::Result<()> {
        let Some(gate) = &self.gate else { return Ok(()) };
        for (service, address) in self.inside.drain(..) {
            let socket = gate.take()?.ok_or(io::ErrorKind::Unsupported.into());
            match socket.and_then(|socket| listen(socket, address)) {
                Ok(listener) => self.listeners.push((service, listener)),
                // Many hosts have no IPv6.
                Err(_) if address.is_ipv6() => {}
                Err(error) => return Err(error),
            }
        }
        self.resolver = self.direct.take().map(|direct| direct.set_up(gate)).transpose()?;
        Ok(())
    }

    /// A port that another program holds is left out whole, and the session starts without it.
    fn publish(&mut self, &Port { number, ref origin, .. }: &Port) -> Result<(), Error> {
        let mut listeners = Vec::new();
        for address in [V4, V6] {
            match listen_on_host((address, number).into()) {
                Ok(listener) => listeners.push((Service::Publish(number), listener)),
                // Also if it holds only ::1, where a browser would find it first.
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    self.warnings.push(format!(
                        "{origin}: port {number} is in use on the host's loopback, so it is not \
                         published; stop what listens there and start a new session, or publish \
                         another port"
                    ));
                    return Ok(());
                }
                Err(_) if address.is_ipv6() => {}
                Err(error) => {
                    return Err(Error::Config(format!(
                        "{origin}: cannot publish port {number} on the host's loopback: {error}; \
                         publish a port above 1023"
                    )));
                }
            }
        }
        self.listeners.extend(listeners);
        Ok(())
    }

    /// The broker leads connections to `host_ports` and to allowed hosts through the host side, which
    /// logs them.
    fn relay_for_broker(&mut self, setup: &mut Setup, has_proxy: bool) -> io::Result<()> {
        self.session_addresses = Some(setup.findings.session_address.of_servers().map(IpAddr::V4));
        for &Port { number, .. } in setup.policy.network().host_ports() {
            let listener = listen_on_host((V4, 0).into())?;
            setup.relays.push((number, listener.local_addr()?.port()));
            self.listeners.push((Service::HostPort(number), listener));
        }
        if has_proxy {
            let (listener, token) = (listen_on_host((V4, 0).into())?, random_token()?);
            let ranges = toolpen_net::routed_ranges(setup.policy.network());
            let routes = ranges.map(|range| (range.network(), range.broadcast())).collect();
            let port = listener.local_addr()?.port();
            setup.direct = Some(DirectRelay { port, token: token.clone(), routes });
            self.listeners.push((Service::Brokered(token), listener));
        }
        Ok(())
    }

    /// Every user of the host can reach this proxy, so it gets a login.
    pub(super) fn share_proxy(&mut self, setup: &mut Setup) -> io::Result<()> {
        let login = format!("toolpen:{}", random_token()?);
        let listener = listen_on_host((V4, 0).into())?;
        point_at_proxy(setup, &format!("{login}@"), listener.local_addr()?);
        let header = format!("Basic {}", BASE64_STANDARD.encode(login));
        self.listeners.push((Service::Proxy(Some(header)), listener));
        Ok(())
    }
}

pub(super) fn failed(error: io::Error) -> Error {
    let remedy = "check the limit on open files. Nothing ran";
    Error::Worker(format!("cannot set up the sandbox's network: {error}; {remedy}"))
}

pub(super) fn listen_on_host(address: SocketAddr) -> io::Result<TcpListener> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(family, SocketType::STREAM, flags, None)?;
    // The last session's connections linger for a minute.
    net::sockopt::set_socket_reuseaddr(&socket, true)?;
    listen(socket, address)
}

pub(super) fn listen(socket: OwnedFd, address: SocketAddr) -> io::Result<TcpListener> {
    net::bind(&socket, &address)?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket.into())
}
