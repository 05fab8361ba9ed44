//! Puts missing guarantees into words: what each leaves open, why, and how to get it.

use std::os::unix::fs::FileTypeExt;

use serde::Serialize;
use toolpen_policy::{Author, Guarantee, Policy, Rule, RuleKind, Target};

use super::{Findings, Lack};
use crate::{Mechanism, SetupError, Step, confine::abi};

/// A guarantee that this host does not give.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The guarantee.
    #[serde(skip)]
    pub guarantee: Guarantee,
    /// What commands can do, or cannot, without it.
    pub leaves_open: &'static str,
    /// The step that failed, and what the kernel said.
    pub cause: String,
    /// How to get it.
    pub remedy: String,
    /// The first version of Linux that can give it.
    pub needs_linux: &'static str,
}

impl Gap {
    pub(super) fn new(guarantee: Guarantee, lack: Lack, findings: &Findings) -> Self {
        let (cause, remedy, needs_linux) = match lack {
            Lack::Step(SetupError { step, cause, remedy, .. }) => {
                let mut cause = format!("the step \"{step}\" failed: {cause}");
                if let Some(no_broker) = &findings.no_broker {
                    cause += &format!(", and there is no broker: {}", no_broker.cause);
                }
                (cause, remedy.clone(), "5.12")
            }
            Lack::Landlock(needed) => {
                let linux = match needed {
                    ..=abi::TRUNCATION => "6.2",
                    abi::TCP_PORTS => "6.7",
                    _ => "6.12",
                };
                let cause = match findings.landlock {
                    0 => "there is no Landlock".to_owned(),
                    abi => format!("Landlock has only ABI {abi}"),
                };
                let or_else = match findings.mechanism() {
                    Mechanism::Mounts => "",
                    _ => ", or allow user namespaces",
                };
                let remedy = format!("use Linux {linux} or later with Landlock turned on{or_else}");
                (cause, remedy, linux)
            }
        };
        let leaves_open = leaves_open(guarantee, findings.mechanism());
        Self { guarantee, leaves_open, cause, remedy, needs_linux }
    }
}

fn leaves_open(guarantee: Guarantee, mechanism: Mechanism) -> &'static str {
    let has_namespaces = mechanism == Mechanism::Mounts;
    match guarantee {
        Guarantee::Files => "commands can change files outside the grants",
        Guarantee::Network => "commands can reach the network",
        Guarantee::NetworkAddresses => {
            "a program that ignores the proxy can reach any host on the few open ports, unlogged, \
             and with `publish` can listen on any address"
        }
        Guarantee::HostSockets if has_namespaces => "the host's abstract sockets can be reached",
        Guarantee::HostSockets => "the host's Unix sockets can be reached",
        Guarantee::SystemCalls => "commands can act through your other processes",
        Guarantee::PrivateRoot if mechanism == Mechanism::Broker => {
            "commands can list /tmp, and find out that a path outside the grants exists"
        }
        Guarantee::PrivateProc if mechanism == Mechanism::Broker => {
            "commands can list the ids of the host's processes"
        }
        Guarantee::PrivateRoot => "ungranted paths can be seen, and their modes and times changed",
        Guarantee::SecretMasks => "commands can read secrets inside a grant",
        Guarantee::ProtectedPaths => "commands can write git's hooks and other protected paths",
        Guarantee::PrivateStorage => "/tmp, home, /dev/shm and new ptys are closed; use $TMPDIR",
        Guarantee::Loopback => {
            "no server can listen, even on localhost, but on a port in `publish`"
        }
        Guarantee::PrivateProc => "the host's processes and their arguments can be seen",
        Guarantee::Signals if has_namespaces => {
            "`run` can signal the process group that started it"
        }
        Guarantee::Signals => "commands can signal your other processes",
        _ => "see `toolpen doctor`",
    }
}

fn list(gaps: &[&Gap]) -> String {
    let named = gaps.iter().map(|gap| format!("{} ({})", gap.guarantee, gap.leaves_open));
    named.collect::<Vec<_>>().join(", ")
}

/// Gaps with one cause are told together.
fn by_cause(gaps: &[Gap]) -> Vec<Vec<&Gap>> {
    let mut groups = Vec::<Vec<&Gap>>::new();
    for gap in gaps {
        match groups
            .iter_mut()
            .find(|it| (&it[0].cause, &it[0].remedy) == (&gap.cause, &gap.remedy))
        {
            Some(group) => group.push(gap),
            None => groups.push(vec![gap]),
        }
    }
    groups
}

pub(super) fn warnings(gaps: &[Gap], mechanism: Mechanism) -> Vec<String> {
    // What is missing then changes nothing in how a model works, so one short line will do.
    if mechanism == Mechanism::Broker {
        let name = |gap: &Gap| match gap.guarantee {
            Guarantee::PrivateRoot => "private-root (a path's existence shows)".to_owned(),
            Guarantee::PrivateProc => "private-proc (so does a process's)".to_owned(),
            _ => list(&[gap]),
        };
        let names = gaps.iter().map(name).collect::<Vec<_>>().join(", ");
        return vec![format!("this host's sandbox lacks {names}; see `toolpen doctor`")];
    }
    let tell = |group: &Vec<&Gap>| {
        let Gap { cause, remedy, .. } = group[0];
        format!("this host's sandbox lacks {}. Cause: {cause}. Remedy: {remedy}", list(group))
    };
    by_cause(gaps).iter().map(tell).collect()
}

pub(super) fn refusal(required: &[Gap], policy: &Policy) -> SetupError {
    let is_lost = |it: &Guarantee| required.iter().any(|gap| gap.guarantee == *it);
    let optional = Guarantee::ALL.iter().filter(|it| policy.is_optional(**it) || is_lost(it));
    let groups = by_cause(required);
    let causes = groups.iter().map(|group| format!("{}, since {}", list(group), group[0].cause));
    let remedies = groups.iter().map(|group| group[0].remedy.as_str());
    let by_floor = required
        .iter()
        .find_map(|gap| Some((gap.guarantee, policy.floor().requires(gap.guarantee)?)));
    let otherwise = match by_floor {
        Some((guarantee, origin)) => format!("the floor requires `{guarantee}` ({origin})"),
        None => format!(
            "or accept the loss under `[sandbox] optional` (see `toolpen doctor`), with `optional = {:?}`",
            optional.map(|it| it.name()).collect::<Vec<_>>()
        ),
    };
    Step::Guarantees.refused(
        format!("this host lacks {}", causes.collect::<Vec<_>>().join("; and ")),
        format!("{}; {otherwise}", remedies.collect::<Vec<_>>().join("; ")),
    )
}

/// With neither namespaces nor a broker, nothing keeps commands from a policy, profile or binary
/// inside a write grant.
pub(super) fn own_files_exposed(policy: &Policy) -> impl Iterator<Item = String> {
    let own = policy.restrictions().filter(|rule| rule.author == Author::Toolpen);
    let exposed = own.map(|rule| rule.path()).filter(|path| {
        let mut writes = policy.grants().iter().filter(|grant| grant.kind == RuleKind::Write);
        writes.any(|grant| grant.covers(Target::file(path))) && path.exists()
    });
    exposed.map(|path| {
        format!(
            "commands can change {path:?} on this host, and with it the terms of later sessions; \
             move it out of the write grants"
        )
    })
}

/// A filter cannot tell one Unix socket from another, and so refuses them all.
pub(super) fn sockets_out_of_reach(policy: &Policy) -> impl Iterator<Item = String> {
    let is_socket =
        |grant: &&Rule| grant.path().metadata().is_ok_and(|it| it.file_type().is_socket());
    policy.grants().iter().filter(is_socket).map(|grant| {
        format!(
            "{grant} has no effect: to reach a socket takes namespaces, or Landlock ABI {}",
            abi::NAMED_SOCKETS
        )
    })
}
