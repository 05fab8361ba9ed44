//! A refusal as data: its cause, and the change that would allow it.
//!
//! A [`Denial`] is the same in words, for a result or a log. Nothing reads those words back.

use std::{fmt, net::IpAddr};

use crate::{
    Access, Denial, Grant, NetworkMode, Origin, Rule, RuleKind,
    network::{AddressClass, Host},
};

/// What was refused, why, and what can be done about it.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// What was tried, such as `read`, `write`, `connect`, or `call` for a tool.
    pub access: &'static str,
    /// The path, host or tool.
    pub target: String,
    /// What refuses it.
    pub cause: Cause,
    /// What would allow it.
    pub remedy: Remedy,
}

/// What refuses an access.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cause {
    /// A deny or a protect.
    Restricted(Box<Rule>),
    /// The policy of this name has no grant for it.
    NotGranted { policy: String, access: Access },
    /// An entry of `[tools] deny`.
    DeniedTool { tool: String, origin: Origin },
    /// The mode is `none`.
    NoNetwork(ModeSetting),
    /// No `allow` rule matches.
    UnlistedHost(ModeSetting),
    /// No `allow` rule names this address, which `*` does not cover.
    UnlistedAddress(ModeSetting, AddressClass),
    /// The port is not in `host_ports`.
    UnlistedHostPort,
    /// An allowed name leads to an address that is not public.
    ResolvedAddress { host: Host, address: IpAddr },
    /// The program did not use the proxy.
    BypassedProxy(ModeSetting),
    /// A ceiling of the floor, as it is written there.
    Floor { setting: String, origin: Origin },
}

/// `[network] mode`, and where it was set.
#[derive(Clone, Debug)]
pub struct ModeSetting {
    pub mode: NetworkMode,
    /// `None` for the default.
    pub origin: Option<Origin>,
}

/// What would allow an access.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Remedy {
    /// All of these entries, in the policy file that `place` describes. With a `program`, the
    /// session takes grants.
    Add { additions: Vec<Addition>, place: String, program: Option<String> },
    /// Taking an entry out of the list that holds it.
    Remove { entry: String, origin: Origin },
    /// Using the proxy, or else the mode `host` in `place`, unless the floor forbids that.
    UseProxy { place: Option<String> },
    /// Nothing: it is one of toolpen's own files.
    OwnFile,
    /// Nothing: a sandbox has its own `/proc`.
    OwnProc,
    /// Nothing but a change to the floor.
    ChangeFloor,
}

/// One entry that a policy could gain.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Addition {
    /// An entry of a `[filesystem]` list, as a policy would write it.
    Path(RuleKind, String),
    /// An entry of `reveal`.
    Reveal(String),
    /// `mode = "allowlist"`.
    Allowlist,
    /// An entry of `allow`, with the class of an address that is not public.
    Host(String, Option<AddressClass>),
    /// An entry of `host_ports`.
    HostPort(u16),
}

impl Addition {
    /// The table that it goes in.
    pub fn table(&self) -> &'static str {
        if matches!(self, Self::Path(..) | Self::Reveal(_)) { "filesystem" } else { "network" }
    }
}

impl From<Refusal> for Denial {
    fn from(Refusal { access, target, cause, remedy }: Refusal) -> Self {
        let (rule, remedy) = (cause.to_string(), remedy.to_string());
        Self { access: access.to_owned(), target, rule, remedy }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Restricted(rule) => write!(out, "{rule}"),
            Self::NotGranted { policy, access } => {
                write!(out, "default (the policy {policy:?} has no {access} grant for it)")
            }
            Self::DeniedTool { tool, origin } => write!(out, "tools.deny {tool:?} ({origin})"),
            Self::NoNetwork(mode) => write!(out, "{mode}"),
            Self::UnlistedHost(mode) => write!(out, "{mode}: no `allow` rule matches"),
            Self::UnlistedAddress(mode, class) => {
                write!(out, "{mode}: no rule names this {class} address")
            }
            Self::UnlistedHostPort => out
                .write_str("network.host_ports (the host's loopback is reached by no other rule)"),
            Self::ResolvedAddress { host, address } => write!(
                out,
                "network.allow: {host} resolves to the {} address {address}, which a name never covers",
                AddressClass::of(address.to_canonical())
            ),
            Self::BypassedProxy(mode) => {
                write!(
                    out,
                    "{mode}: this connection needs the proxy, which this program did not use"
                )
            }
            Self::Floor { setting, origin } => write!(out, "the floor's {setting} ({origin})"),
        }
    }
}

impl fmt::Display for ModeSetting {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.origin.as_ref().map_or("default".to_owned(), Origin::to_string);
        write!(out, "network.mode \"{}\" ({place})", self.mode)
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add { additions, place, program } => {
                let lines: Vec<_> = additions.iter().map(|it| format!("`{it}`")).collect();
                let grant = Grant::instead_of(additions).zip(program.as_deref());
                out.write_str("to allow it, the user can ")?;
                if let Some(command) = grant.and_then(|(grant, program)| grant.command(program)) {
                    write!(out, "run `{command}`, or for later sessions ")?;
                }
                write!(out, "add {}", lines.join(" and "))?;
                if let Some(Addition::Host(_, Some(AddressClass::Metadata))) = additions.last() {
                    out.write_str(", which hands over this machine's cloud credentials,")?;
                }
                let table = additions.first().map_or("filesystem", Addition::table);
                write!(out, " under [{table}] in {place}")
            }
            Self::Remove { entry, origin } => {
                write!(out, "to allow it, the user can remove {entry:?} from {origin}")
            }
            Self::UseProxy { place } => {
                out.write_str("have it use the proxy in $HTTPS_PROXY, such as by an https:// URL")?;
                place.iter().try_for_each(|place| {
                    write!(
                        out,
                        "; or the user can set `mode = \"host\"` under [network] in {place}"
                    )
                })
            }
            Self::OwnFile => {
                out.write_str("no policy can allow it: the user has to make this change")
            }
            Self::OwnProc => {
                out.write_str("no policy can allow it: a command can read the sandbox's own /proc")
            }
            Self::ChangeFloor => out.write_str(
                "no policy, flag or grant can allow it: only the floor's owner can change that",
            ),
        }
    }
}

/// As a line of TOML.
impl fmt::Display for Addition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(kind, path) => write!(out, "{} = [{path:?}]", kind.key()),
            Self::Reveal(key) => write!(out, "reveal = [{key:?}]"),
            Self::Allowlist => out.write_str("mode = \"allowlist\""),
            Self::Host(host, _) => write!(out, "allow = [{host:?}]"),
            Self::HostPort(port) => write!(out, "host_ports = [{port}]"),
        }
    }
}
