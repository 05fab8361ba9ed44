//! A floor's `[network]`: the most that any policy or grant can allow.

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{Endpoint, HostRule, Hosts, Network, NetworkMode, Port, load::add_ports};
use crate::{
    Author, Origin, PolicyError,
    document::{List, Mode},
    floor::FloorSetting,
    refusal::Refusal,
    source::Source,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CeilingTable {
    mode: Option<Spanned<Mode>>,
    allow: Option<Spanned<List>>,
    host_ports: Option<Spanned<List<i64>>>,
    publish: Option<Spanned<List<i64>>>,
}

/// One key of that table. Under any of them, the mode `host` is out.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Ceiling {
    bound: Bound,
    pub origin: Origin,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
enum Bound {
    Mode(NetworkMode),
    Hosts(Vec<HostRule>),
    HostPorts(Vec<u16>),
    Publish(Vec<u16>),
}

impl CeilingTable {
    pub(crate) fn parse(self, source: &Source) -> Result<Vec<Ceiling>, PolicyError> {
        let mut found = Vec::new();
        let mut add = |bound, span| found.push(Ceiling { bound, origin: source.origin(span) });
        let numbers = |list: Spanned<List<i64>>| {
            let mut ports = Vec::new();
            add_ports(&mut ports, &[], list.into_inner(), source)?;
            Ok::<_, PolicyError>(ports.iter().map(|port| port.number).collect())
        };
        let mode = self.mode.map(|mode| (NetworkMode::from(*mode.get_ref()), mode.span()));
        if let Some(allow) = self.allow {
            if let Some((mode @ (NetworkMode::None | NetworkMode::Host), _)) = &mode {
                let problem = format!("`allow` has no effect under the mode \"{mode}\"");
                let origin = source.origin(allow.span());
                return Err(origin.error(problem, "set `mode = \"allowlist\"` beside it"));
            }
            let rules = allow.get_ref().iter().map(|entry| HostRule::parse(source.written(entry)));
            add(Bound::Hosts(rules.collect::<Result<_, _>>()?), allow.span());
        }
        if let Some((mode, span)) = mode.filter(|(mode, _)| *mode != NetworkMode::Host) {
            add(Bound::Mode(mode), span);
        }
        if let Some(list) = self.publish {
            let span = list.span();
            add(Bound::Publish(numbers(list)?), span);
        }
        if let Some(list) = self.host_ports {
            let span = list.span();
            add(Bound::HostPorts(numbers(list)?), span);
        } else if let Some(origin) =
            found.iter().find(|it| it.bounds_hosts()).map(|it| it.origin.clone())
        {
            // A proxy on the host's loopback would lead past the bound on hosts.
            found.push(Ceiling { bound: Bound::HostPorts(Vec::new()), origin });
        }
        Ok(found)
    }
}

impl Ceiling {
    pub(crate) fn bounds_hosts(&self) -> bool {
        matches!(self.bound, Bound::Hosts(_) | Bound::Mode(NetworkMode::None))
    }

    fn admits(&self, to: &Endpoint) -> bool {
        match (&self.bound, to.host.is_loopback()) {
            (Bound::HostPorts(ports), true) => ports.contains(&to.port),
            (Bound::Hosts(rules), false) => rules.iter().any(|rule| rule.covers(to)),
            (Bound::Mode(mode), false) => *mode != NetworkMode::None,
            _ => true,
        }
    }

    fn key_and_values(&self) -> (&'static str, Vec<String>) {
        let numbers = |ports: &[u16]| ports.iter().map(u16::to_string).collect();
        match &self.bound {
            Bound::Mode(mode) => ("network.mode", vec![mode.to_string()]),
            Bound::Hosts(rules) => {
                ("network.allow", rules.iter().map(|rule| rule.text.clone()).collect())
            }
            Bound::HostPorts(ports) => ("network.host_ports", numbers(ports)),
            Bound::Publish(ports) => ("network.publish", numbers(ports)),
        }
    }

    pub(crate) fn settings(&self) -> Vec<FloorSetting> {
        let (name, mut values) = self.key_and_values();
        if values.is_empty() {
            values.push("[]".to_owned());
        }
        let origin = &self.origin;
        let setting = |value| FloorSetting { name: name.to_owned(), value, origin: origin.clone() };
        values.into_iter().map(setting).collect()
    }

    pub(super) fn refuse(&self, target: impl ToString) -> Refusal {
        let setting = match &self.bound {
            Bound::Mode(mode) => format!("network.mode \"{mode}\""),
            _ => format!("{}, which does not list it", self.key_and_values().0),
        };
        Refusal::by_floor("connect", target, setting, &self.origin)
    }
}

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
