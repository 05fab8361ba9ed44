//! `[network]`: which connections a policy allows.
//!
//! [`Network::check`] judges a host as it was asked for, before anything is looked up, and
//! [`Network::check_address`] judges each address that a name turns out to have.

mod address;
mod ceiling;
mod credential;
mod endpoint;
mod grant;
mod load;
mod lower;
mod rule;
mod settings;
#[cfg(test)]
mod tests;

use std::{fmt, net::IpAddr};

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};

pub(crate) use self::ceiling::CeilingTable;
pub use self::{
    address::AddressClass,
    endpoint::{Endpoint, Host},
    rule::HostRule,
    settings::{NetworkMode, Port},
};
#[doc(hidden)]
pub use self::{
    address::METADATA,
    credential::{Credential, MIN_SECRET_BYTES, RequestRule, SecretSource},
    rule::Hosts,
    settings::MAX_PORTS,
};
use crate::{
    Denial, Origin,
    refusal::{Addition, Cause, ModeSetting, Refusal, Remedy},
};

/// A policy's `[network]`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Network {
    pub(crate) mode: NetworkMode,
    /// Where the mode was set.
    pub(crate) origin: Option<Origin>,
    /// Empty unless the mode is `allowlist`.
    pub(crate) allow: Vec<HostRule>,
    /// Like `publish`, empty under the mode `host`, where there is one loopback.
    pub(crate) host_ports: Vec<Port>,
    pub(crate) publish: Vec<Port>,
    /// The floor's bounds, which every verdict asks first.
    #[serde(default)]
    ceilings: Vec<ceiling::Ceiling>,
    /// Whether the policy says `host`, and a floor has made that `allowlist`.
    #[serde(default)]
    is_host_lowered: bool,
    pub(crate) credentials: Vec<Credential>,
    /// The file in which a user would allow more.
    place: String,
    /// `toolpen` with the flags that find this policy's session, if that takes grants.
    #[serde(default)]
    pub(crate) grant_program: Option<String>,
    /// The mode that the policy has, if [`Network::with_any_public_host`] has replaced it.
    #[serde(skip)]
    written_mode: Option<NetworkMode>,
}

impl Network {
    /// `mode`.
    pub fn mode(&self) -> NetworkMode {
        self.mode
    }

    /// The host's loopback ports that are reachable from inside.
    pub fn host_ports(&self) -> &[Port] {
        &self.host_ports
    }

    /// The ports inside that are reachable on the host's loopback.
    pub fn published(&self) -> &[Port] {
        &self.publish
    }

    /// `[[credential]]`.
    #[doc(hidden)]
    pub fn credentials(&self) -> &[Credential] {
        &self.credentials
    }

    /// Whether the host side has any connections to carry out of a network that is cut off.
    pub fn has_routes(&self) -> bool {
        self.mode == NetworkMode::Allowlist
            || !self.host_ports.is_empty()
            || !self.publish.is_empty()
            || (self.mode == NetworkMode::None && !self.credentials.is_empty())
    }

    /// The same, with every public host allowed, and nothing else that no rule names.
    pub fn with_any_public_host(mut self) -> Self {
        self.allow.push(HostRule::any_public_host(Origin::whole("any public host")));
        Self { mode: NetworkMode::Allowlist, written_mode: Some(self.mode), ..self }
    }

    /// The first entry of `allow` that names `to`, unless the floor rules it out.
    #[doc(hidden)]
    pub fn rule_for(&self, to: &Endpoint) -> Option<&HostRule> {
        self.allow
            .iter()
            .find(|rule| rule.covers(to))
            .filter(|_| self.ceiling_against(to).is_none())
    }

    /// Judges a connection that leaves the sandbox. Here a loopback is the host's.
    pub fn check(&self, to: &Endpoint) -> Result<(), Denial> {
        self.refusal(to).map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    /// [`Network::check`], with a refusal's cause and remedy as data.
    #[doc(hidden)]
    pub fn refusal(&self, to: &Endpoint) -> Option<Refusal> {
        if let Some(ceiling) = self.ceiling_against(to) {
            return Some(ceiling.refuse(to));
        } else if self.mode == NetworkMode::Host || self.rule_for(to).is_some() {
            return None;
        }
        let cause = if !to.host.is_loopback() {
            self.why_unlisted(&to.host)
        } else if self.host_ports.iter().any(|port| port.number == to.port) {
            return None;
        } else {
            Cause::UnlistedHostPort
        };
        Some(refuse(to, cause, self.remedy(to)))
    }

    /// Whether `allow` names a host on any port, as when a program looks its name up. Each
    /// connection to it must still pass [`Network::check`].
    #[doc(hidden)]
    pub fn check_host(&self, host: &Host) -> Result<(), Denial> {
        if let Some(ceiling) = self.ceiling_against_host(Some(&host.to_string())) {
            return Err(ceiling.refuse(host).into());
        }
        if self.mode == NetworkMode::Host || self.allow.iter().any(|rule| rule.covers_host(host)) {
            return Ok(());
        }
        let entry = Addition::Host(host.to_string(), guarded_class(host));
        let remedy = self.add(self.mode_setting().mode != NetworkMode::Allowlist, entry);
        Err(refuse(host, self.why_unlisted(host), remedy).into())
    }

    /// The IPv4 addresses that `allow` covers on some port, as a command may give them.
    #[doc(hidden)]
    pub fn allowed_ipv4_ranges(&self) -> Vec<Ipv4Net> {
        let ranges = self.allow.iter().flat_map(|rule| match rule.hosts {
            Hosts::Public => address::public_parts(Ipv4Net::default()),
            Hosts::Range(IpNet::V4(range)) => vec![range],
            _ => Vec::new(),
        });
        ranges.collect()
    }

    fn why_unlisted(&self, host: &Host) -> Cause {
        match guarded_class(host) {
            _ if self.mode == NetworkMode::None => Cause::NoNetwork(self.mode_setting()),
            Some(class) => Cause::UnlistedAddress(self.mode_setting(), class),
            None => Cause::UnlistedHost(self.mode_setting()),
        }
    }

    /// Judges an address that the name in `to`, which has passed [`Network::check`], resolves to.
    pub fn check_address(&self, to: &Endpoint, address: IpAddr) -> Result<(), Denial> {
        let resolved = Endpoint { host: Host::Address(address.to_canonical()), port: to.port };
        if guarded_class(&resolved.host).is_none()
            || self.mode == NetworkMode::Host
            || self.rule_for(&resolved).is_some()
        {
            return Ok(());
        }
        let cause = Cause::ResolvedAddress { host: to.host.clone(), address };
        Err(refuse(to, cause, self.remedy(&resolved)).into())
    }

    /// The refusal of a program that went for `host` without the proxy, and so found no route.
    pub fn refuse_direct(&self, host: Option<&str>) -> Denial {
        if let Some(ceiling) = self.ceiling_against_host(host) {
            return ceiling.refuse(host.unwrap_or("the network")).into();
        }
        let (cause, remedy) = if self.mode == NetworkMode::Allowlist {
            let named = host.and_then(|it| it.parse().ok());
            if let Some(Err(unlisted)) = named.map(|it| self.check_host(&it)) {
                return unlisted;
            }
            let place = (!self.has_ceiling()).then(|| self.place.clone());
            (Cause::BypassedProxy(self.mode_setting()), Remedy::UseProxy { place })
        } else {
            let entry = Addition::Host(host.unwrap_or("HOST").to_owned(), None);
            (Cause::NoNetwork(self.mode_setting()), self.add(true, entry))
        };
        refuse(host.unwrap_or("the network"), cause, remedy).into()
    }

    /// The mode, with its file and line.
    #[doc(hidden)]
    pub fn mode_as_rule(&self) -> String {
        self.mode_setting().to_string()
    }

    fn mode_setting(&self) -> ModeSetting {
        ModeSetting { mode: self.written_mode.unwrap_or(self.mode), origin: self.origin.clone() }
    }

    fn remedy(&self, to: &Endpoint) -> Remedy {
        let mode = self.mode_setting().mode;
        if self.ceiling_against(to).is_some() {
            return Remedy::ChangeFloor;
        } else if to.host.is_loopback() {
            return self.add(mode == NetworkMode::Host, Addition::HostPort(to.port));
        }
        let entry = Addition::Host(to.to_string(), guarded_class(&to.host));
        self.add(mode != NetworkMode::Allowlist || self.is_host_lowered, entry)
    }

    fn add(&self, needs_allowlist: bool, entry: Addition) -> Remedy {
        let mode = needs_allowlist.then_some(Addition::Allowlist);
        let additions = mode.into_iter().chain([entry]).collect();
        Remedy::Add { additions, place: self.place.clone(), program: self.grant_program.clone() }
    }
}

fn refuse(to: impl fmt::Display, cause: Cause, remedy: Remedy) -> Refusal {
    Refusal { access: "connect", target: to.to_string(), cause, remedy }
}

/// The class of an address that `*` does not cover.
fn guarded_class(host: &Host) -> Option<AddressClass> {
    let Host::Address(address) = host else { return None };
    Some(AddressClass::of(*address)).filter(|class| *class != AddressClass::Public)
}
