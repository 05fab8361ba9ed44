//! Opens a host or a port to a sandbox that is running.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    os::fd::AsFd,
    sync::Arc,
};

use toolpen_net::Dialer;
use toolpen_policy::Grant;
use toolpen_sandbox::{Gate, SocketKind};
use toolpen_tools::Setup;

use super::{
    NetworkThread, Plan, Recorder, SharedGate,
    direct::Direct,
    plan::{Service, V4, V6, listen, listen_on_host},
    variables::point_at_proxy,
};

/// A session's network: what it began with, and a thread for each listener that a grant has added.
pub(crate) struct SessionNetwork {
    pub gate: SharedGate,
    threads: Vec<NetworkThread>,
}

impl From<NetworkThread> for SessionNetwork {
    fn from(first: NetworkThread) -> Self {
        Self { gate: Arc::clone(&first.gate), threads: vec![first] }
    }
}

impl SessionNetwork {
    /// `setup` has the policy with `grant`, and gets the variables and relays for it. It blocks.
    pub(crate) fn widen(
        &mut self,
        setup: &mut Setup,
        grant: &Grant,
        recorder: &Arc<Recorder>,
    ) -> io::Result<()> {
        let (mut plan, needs_proxy) = (Plan::default(), setup.proxy_port.is_none());
        match (grant, self.gate.lock().as_ref()) {
            (&Grant::Port(port), Some(gate)) => plan.join_port(gate, port)?,
            (&Grant::Port(port), None) => {
                let listener = listen_on_host((V4, 0).into())?;
                setup.relays.push((port, listener.local_addr()?.port()));
                plan.listeners.push((Service::HostPort(port), listener));
            }
            (_, Some(gate)) if needs_proxy => plan.start_proxy_inside(gate, setup)?,
            (_, Some(gate)) => {
                gate.ask(SocketKind::Routes)?;
                if let Some(routes) = gate.take()? {
                    toolpen_net::add_routes(routes.as_fd(), setup.policy.network())?;
                }
            }
            (_, None) if needs_proxy => {
                plan.share_proxy(setup)?;
                setup.relays.extend(setup.proxy_port.map(|port| (port, port)));
            }
            (_, None) => {}
        }
        let network = setup.policy.network();
        let thread = NetworkThread::start(plan, || Dialer::new(network.clone(), recorder.clone()));
        self.threads.push(thread.map_err(io::Error::other)?);
        let dialers = self.threads.iter().filter_map(|thread| thread.dialer.as_ref());
        dialers.for_each(|dialer| dialer.set_network(network.clone()));
        Ok(())
    }

    /// Returns once every connection is closed and in the log.
    pub(crate) fn stop(&self) {
        self.threads.iter().for_each(NetworkThread::stop);
    }
}

impl Plan {
    fn join_port(&mut self, gate: &Gate, port: u16) -> io::Result<()> {
        for address in [V4, V6] {
            match listen_inside(gate, (address, port).into()) {
                Ok(listener) => self.listeners.push((Service::HostPort(port), listener)),
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    return Err(io::Error::other(
                        "a program in the sandbox has that port; stop it",
                    ));
                }
                // Many hosts have no IPv6.
                Err(_) if address.is_ipv6() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// On any free ports, since a command may have taken the usual ones.
    fn start_proxy_inside(&mut self, gate: &Gate, setup: &mut Setup) -> io::Result<()> {
        let any_port = SocketAddr::new(V4, 0);
        let (proxy, direct) = (listen_inside(gate, any_port)?, listen_inside(gate, any_port)?);
        point_at_proxy(setup, "", proxy.local_addr()?);
        let (network, port) = (setup.policy.network().clone(), direct.local_addr()?.port());
        gate.cover_resolver_files(&setup.policy)?;
        Direct::SOCKETS.into_iter().try_for_each(|kind| gate.ask(kind))?;
        self.resolver = Some(Direct { network, port }.set_up(gate)?);
        self.listeners.extend([(Service::Proxy(None), proxy), (Service::Direct, direct)]);
        Ok(())
    }
}

fn listen_inside(gate: &Gate, address: SocketAddr) -> io::Result<TcpListener> {
    gate.ask(SocketKind::tcp_for(address.ip()))?;
    listen(gate.take()?.ok_or(io::ErrorKind::Unsupported)?, address)
}
