//! A floor's `[network]`: the most that any policy or grant can allow.

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{Endpoint, HostRule, NetworkMode, settings::add_ports};
use crate::{
    Origin, PolicyError,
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
    pub(super) bound: Bound,
    pub origin: Origin,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) enum Bound {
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

    pub(super) fn admits(&self, to: &Endpoint) -> bool {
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
