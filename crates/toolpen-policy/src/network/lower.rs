//! Holds a policy's `[network]` under a floor's ceilings.

use super::{
    Endpoint, HostRule, Hosts, Network, NetworkMode, Port,
    ceiling::{Bound, Ceiling},
};
use crate::{Author, Origin};

impl Network {
    /// The ceiling that keeps every policy from `to`.
    pub(super) fn ceiling_against(&self, to: &Endpoint) -> Option<&Ceiling> {
        self.ceilings.iter().find(|ceiling| !ceiling.admits(to))
    }

    /// The ceiling that keeps every policy from `host` on any port, or from all hosts.
    pub(super) fn ceiling_against_host(&self, host: Option<&str>) -> Option<&Ceiling> {
        let to = host.and_then(|host| Endpoint::parse(host, 443).ok());
        self.ceilings.iter().find(|ceiling| match (&ceiling.bound, &to) {
            (Bound::Hosts(rules), Some(to)) => !rules.iter().any(|rule| {
                rule.covers(&Endpoint { port: rule.port.unwrap_or(to.port), ..to.clone() })
            }),
            (Bound::Hosts(rules), None) => rules.is_empty(),
            (bound, _) => matches!(bound, Bound::Mode(NetworkMode::None)),
        })
    }

    /// Whether a floor rules out the mode `host`.
    #[doc(hidden)]
    pub fn has_ceiling(&self) -> bool {
        !self.ceilings.is_empty()
    }

    /// Takes away what `ceiling` does not admit, and says what that was. Hosts are judged at each
    /// connection instead, since two lists do not always meet in a list.
    pub(crate) fn lower_to(&mut self, ceiling: Ceiling) -> Vec<String> {
        let (mut said, by) = (Vec::new(), &ceiling.origin);
        let most =
            if let Bound::Mode(mode) = ceiling.bound { mode } else { NetworkMode::Allowlist };
        if self.mode != most && self.mode != NetworkMode::None {
            said.push(format!("the floor ({by}) lowers {} to \"{most}\"", self.mode_as_rule()));
            if self.mode == NetworkMode::Host {
                self.is_host_lowered = true;
                self.allow = match &ceiling.bound {
                    Bound::Hosts(rules) => rules.clone(),
                    _ => vec![HostRule::any_public_host(by.clone())],
                };
            }
            (self.mode, self.origin) = (most, Some(by.clone()));
        }
        let mut keep = |key: &str, ports: &mut Vec<Port>, listed: &[u16]| {
            for Port { number, origin } in ports.extract_if(.., |it| !listed.contains(&it.number)) {
                said.push(format!("the floor ({by}) drops network.{key} {number} ({origin})"));
            }
        };
        match &ceiling.bound {
            Bound::HostPorts(listed) => keep("host_ports", &mut self.host_ports, listed),
            Bound::Publish(listed) => keep("publish", &mut self.publish, listed),
            Bound::Mode(_) | Bound::Hosts(_) => {}
        }
        self.ceilings.push(ceiling);
        said
    }
}

impl HostRule {
    pub(super) fn any_public_host(origin: Origin) -> Self {
        let (hosts, author) = (Hosts::Public, Author::Toolpen);
        Self { hosts, port: None, text: "*".to_owned(), origin, author }
    }
}
