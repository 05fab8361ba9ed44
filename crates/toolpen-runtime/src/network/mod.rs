//! A sandbox's network, as the host side runs it: the proxy, the resolver, ports and routes.

mod credentials;
mod direct;
mod failures;
mod pages;
mod plan;
pub(crate) mod settings;
mod variables;
mod widen;

use std::{
    io,
    net::IpAddr,
    sync::Arc,
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpSocket, UdpSocket},
    runtime,
    sync::oneshot,
    task::spawn_blocking,
};
use toolpen_net::{ConnectionObserver, Dialer, Proxy, Route, Traffic};
use toolpen_policy::{Denial, network::Endpoint};
use toolpen_sandbox::{Gate, SocketKind};
use toolpen_tools::Setup;

use self::plan::Service;
pub(crate) use self::{
    credentials::check_secret_variables,
    failures::{ConnectionFailure, PendingFailures, drop_guesses},
    pages::{UrlScope, fetch_pages},
    plan::Plan,
    variables::random_token,
    widen::SessionNetwork,
};
use crate::{
    Error,
    audit::{Folder, Log, Opening},
};

/// `None` where the sandbox has no namespaces, or nothing will be asked of its keeper.
pub(crate) type SharedGate = Arc<Mutex<Option<Gate>>>;

/// Tells the audit log of each connection, and keeps its failures for the call that met them.
pub(crate) struct Recorder {
    pub log: Log,
    pub failures: PendingFailures,
}

impl Recorder {
    /// Opens the log of a sandbox that is up, and only then lets its connections through.
    pub(crate) fn start(
        folder: &Folder,
        opening: &Opening,
        mut plan: Plan,
    ) -> Result<(Arc<Self>, NetworkThread), Error> {
        // Only now, so that no process that was forked for the sandbox has a copy of a file's.
        plan.secrets = credentials::read_secrets(opening.setup)?;
        let log = Log::create(folder, opening).map_err(|error| Error::no_log(folder, &error))?;
        let recorder = Arc::new(Self { log, failures: PendingFailures::default() });
        let dialer = || Dialer::new(opening.setup.policy.network().clone(), recorder.clone());
        let network = NetworkThread::start(plan, dialer)?;
        Ok((recorder, network))
    }

    /// Lets the connections of a later sandbox of the same session through.
    pub(crate) fn serve(
        self: &Arc<Self>,
        setup: &Setup,
        mut plan: Plan,
    ) -> Result<NetworkThread, Error> {
        plan.secrets = credentials::read_secrets(setup)?;
        NetworkThread::start(plan, || Dialer::new(setup.policy.network().clone(), self.clone()))
    }

    fn keep(&self, route: Route, failure: ConnectionFailure) {
        // A reference reports its own, and a visitor to a published port is no command either.
        if !matches!(route, Route::Url | Route::Publish) {
            self.failures.add(failure);
        }
    }
}

impl ConnectionObserver for Recorder {
    fn refused(&self, route: Route, denial: &Denial) {
        self.log.refused_connection(route, denial);
        self.keep(route, ConnectionFailure::Refused(denial.clone()));
    }

    fn opening(&self, route: Route, to: &Endpoint) -> Result<u64, String> {
        self.log.connecting(route, to)
    }

    fn closed(&self, number: u64, route: Route, traffic: Traffic) {
        self.log.disconnected(number, &traffic);
        let failure = traffic
            .refusal
            .map(ConnectionFailure::Refused)
            .or(traffic.error.map(ConnectionFailure::Failed));
        failure.into_iter().for_each(|failure| self.keep(route, failure));
    }
}

/// Carries connections until it is stopped or dropped. It has a thread of its own, so that a
/// download delays no call.
pub(crate) struct NetworkThread {
    running: Mutex<Option<(oneshot::Sender<()>, JoinHandle<()>)>>,
    dialer: Option<Arc<Dialer>>,
    gate: SharedGate,
}

impl NetworkThread {
    /// `dialer` is called only if there is something to carry.
    pub(crate) fn start(mut plan: Plan, dialer: impl FnOnce() -> Dialer) -> Result<Self, Error> {
        plan.complete().map_err(plan::failed)?;
        let gate = Arc::new(Mutex::new(plan.gate.take()));
        if plan.listeners.is_empty() {
            return Ok(Self { running: Mutex::default(), dialer: None, gate });
        }
        Self::spawn(plan, dialer().into(), gate).map_err(plan::failed)
    }

    fn spawn(plan: Plan, dialer: Arc<Dialer>, gate: SharedGate) -> io::Result<Self> {
        crate::raise_open_file_limit();
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let served = serve(plan, &dialer, &gate, runtime.handle());
        if let Err(error) = served {
            // The caller may be asynchronous, where a plain drop would panic.
            runtime.shutdown_background();
            return Err(error);
        }
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("network".to_owned()).spawn(move || {
            let _ = runtime.block_on(stopped);
            // This drops each connection, which logs its bytes. A slow look-up is left behind.
            runtime.shutdown_background();
        })?;
        Ok(Self { running: Mutex::new(Some((stop, thread))), dialer: Some(dialer), gate })
    }

    /// Returns once every connection is closed and in the log.
    pub(crate) fn stop(&self) {
        let running = self.running.lock().take();
        if let Some((stop, thread)) = running {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Drop for NetworkThread {
    fn drop(&mut self) {
        self.stop();
    }
}

fn serve(
    mut plan: Plan,
    dialer: &Arc<Dialer>,
    gate: &SharedGate,
    runtime: &runtime::Handle,
) -> io::Result<()> {
    let _context = runtime.enter();
    if let Some(resolver) = plan.resolver {
        runtime.spawn(toolpen_net::serve_dns(UdpSocket::from_std(resolver)?, Arc::clone(dialer)));
    }
    for (service, listener) in plan.listeners {
        let (listener, dialer) = (TcpListener::from_std(listener)?, Arc::clone(dialer));
        match service {
            Service::Proxy(login) => runtime.spawn(Proxy { dialer, login }.serve(listener)),
            Service::Direct => runtime.spawn(toolpen_net::serve_direct(listener, dialer)),
            Service::Brokered(token) => {
                runtime.spawn(toolpen_net::serve_brokered(listener, token, dialer))
            }
            Service::Credential(route) => match plan.secrets.remove(&route.credential.name) {
                Some(secret) => runtime.spawn(route.serve(listener, secret, dialer)),
                // `policy verify` reads no secret.
                None => continue,
            },
            Service::HostPort(port) => runtime.spawn(toolpen_net::forward(listener, port, dialer)),
            Service::Publish(port) => {
                let gate = Arc::clone(gate);
                let inside = move |address| socket_inside(Arc::clone(&gate), address);
                let servers = plan.session_addresses;
                runtime.spawn(toolpen_net::publish(listener, port, dialer, servers, inside))
            }
        };
    }
    Ok(())
}

async fn socket_inside(gate: SharedGate, address: IpAddr) -> io::Result<TcpSocket> {
    let ask = move || {
        let gate = gate.lock();
        // Without a gate, the sandbox is on the host's own network.
        let Some(gate) = gate.as_ref() else { return TcpSocket::new_v4() };
        gate.ask(SocketKind::tcp_for(address))?;
        Ok(TcpSocket::from_std_stream(gate.take()?.ok_or(io::ErrorKind::Unsupported)?.into()))
    };
    spawn_blocking(ask).await?
}
