//! The lines under `[network]` that refused connections ask for.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;

use toolpen_policy::{
    NetworkMode,
    network::{AddressClass, Endpoint, Host, MAX_PORTS, Network},
};

use super::{BY_THE_FLOOR, LoggedRefusal, Stage};

/// A program that finds no network names a host, but seldom its port.
const USUAL_PORTS: [u16; 2] = [443, 80];

/// What to add under `[network]`.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct NetworkAdditions {
    /// Each is one host and one port. They need the mode `allowlist`.
    pub allow: BTreeSet<String>,
    /// Ports on the host's loopback.
    pub host_ports: BTreeSet<u16>,
    /// The hosts whose ports the log does not have.
    pub ports_guessed: BTreeSet<String>,
}

impl NetworkAdditions {
    /// An error says why nothing is added.
    pub(super) fn add(&mut self, network: &Network, refusal: &LoggedRefusal) -> Result<(), String> {
        if network.mode() == NetworkMode::Host {
            return Ok(());
        }
        let to = Endpoint::parse(&refusal.denial.target, 0).map_err(|_| {
            "the log names no host; under `mode = \"allowlist\"` the proxy logs each that is asked for"
        })?;
        let is_ruled_out = |port| {
            let to = Endpoint { port, ..to.clone() };
            network.refusal(&to).is_some_and(|refusal| refusal.is_by_floor())
        };
        let ports = if to.port == 0 { USUAL_PORTS.to_vec() } else { vec![to.port] };
        let ports: Vec<_> = ports.into_iter().filter(|port| !is_ruled_out(*port)).collect();
        match &to.host {
            _ if ports.is_empty() => return Err(BY_THE_FLOOR.to_owned()),
            host if host.is_loopback() => return self.add_host_port(network, &to),
            Host::Address(address) if AddressClass::of(*address) != AddressClass::Public => {
                return Err(format!("it is a {} address", AddressClass::of(*address)));
            }
            _ if refusal.stage == Stage::AfterLookup => {
                return Err("the name leads to an address that is not public".to_owned());
            }
            _ if to.port != 0 => {
                self.allow.extend(network.check(&to).is_err().then(|| to.to_string()));
            }
            host if network.check_host(host).is_ok() => {
                return Err(
                    "the program did not use the proxy, and no rule changes that".to_owned()
                );
            }
            host => {
                self.allow.extend(ports.iter().map(|port| format!("{host}:{port}")));
                self.ports_guessed.insert(host.to_string());
            }
        }
        Ok(())
    }

    fn add_host_port(&mut self, network: &Network, to: &Endpoint) -> Result<(), String> {
        if to.port == 0 {
            return Err("`host_ports` needs a port, and the log has none".to_owned());
        } else if network.check(to).is_ok() || self.host_ports.contains(&to.port) {
            return Ok(());
        } else if network.published().iter().any(|port| port.number == to.port) {
            return Err("the port is in `publish`".to_owned());
        } else if network.host_ports().len() + self.host_ports.len() >= MAX_PORTS {
            return Err("`host_ports` is full".to_owned());
        }
        self.host_ports.insert(to.port);
        Ok(())
    }

    pub(super) fn render(&self) -> String {
        // A JSON list of strings or numbers is also a TOML one, and no host holds a comma.
        let list = |entries: serde_json::Value| entries.to_string().replace(',', ", ");
        let mut lines = Vec::new();
        for host in &self.ports_guessed {
            lines.push(format!("# The log has no port for {host}, so these are the web's."));
        }
        if !self.allow.is_empty() {
            lines.push(format!("mode = \"allowlist\"\nallow = {}", list(json!(self.allow))));
        }
        if !self.host_ports.is_empty() {
            lines.push(format!("host_ports = {}", list(json!(self.host_ports))));
        }
        if lines.is_empty() {
            String::new()
        } else {
            format!("\n[network]\n{}\n", lines.join("\n"))
        }
    }
}
