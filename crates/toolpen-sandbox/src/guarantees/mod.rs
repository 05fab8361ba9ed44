//! Which guarantees a host gives, and by which mechanism.

mod gap;
mod ownership;

use std::env;

use serde::{Deserialize, Serialize};
use toolpen_policy::{Access, Guarantee, NetworkMode, Policy, Target};

pub use self::{gap::Gap, ownership::ForeignFolder};
use crate::{
    Mechanism, SetupError, Step,
    broker::{self, SessionAddress},
    confine::abi,
    error::{During, is_shortage},
    sys,
};

/// The variable that lowers the Landlock ABI in use.
const ABI_CAP: &str = "TOOLPEN_LANDLOCK_ABI";

/// What set-up has found out about this host. A step counts as working until it has failed.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Findings {
    /// The Landlock ABI in use, or 0 for none.
    pub(crate) landlock: u32,
    /// Why there are no namespaces.
    pub(crate) no_namespaces: Option<SetupError>,
    /// Why there is no broker either.
    pub(crate) no_broker: Option<SetupError>,
    /// Why there is no fresh `/proc`.
    pub(crate) no_proc: Option<SetupError>,
    /// Why root cannot write to the workspace. Only a process outside the sandbox sees its owner.
    pub(crate) foreign_workspace: Option<String>,
    /// Where a session's servers listen under the broker.
    pub session_address: SessionAddress,
}

/// What a host lacks.
#[derive(Clone, Copy)]
enum Lack<'a> {
    /// This step of set-up failed.
    Step(&'a SetupError),
    /// Landlock of at least this ABI.
    Landlock(u32),
}

impl Findings {
    /// Asks the kernel for its Landlock ABI. The rest is found by launching.
    pub fn new() -> Result<Self, String> {
        let cap = match env::var_os(ABI_CAP).filter(|value| !value.is_empty()) {
            None => u32::MAX,
            Some(value) => value.to_str().and_then(|text| text.parse().ok()).ok_or_else(|| {
                format!("{ABI_CAP} is {value:?}; set it to a whole number such as 4, or unset it")
            })?,
        };
        let landlock = sys::landlock_version().unwrap_or(0).min(cap);
        let session_address = SessionAddress::random().map_err(|error| error.to_string())?;
        Ok(Self {
            landlock,
            no_namespaces: None,
            no_broker: None,
            no_proc: None,
            foreign_workspace: None,
            session_address,
        })
    }

    /// Takes note of a failed launch, and tells whether a fresh one can do without that step.
    ///
    /// Only a host's refusal of namespaces counts. What a policy or a workspace can bring about,
    /// such as a grant that will not mount, never leads to a weaker sandbox.
    pub fn learn_from(&mut self, failure: &SetupError) -> bool {
        let is_lasting = |it: &SetupError| !is_shortage(it.errno) && it.errno != Some(libc::EAGAIN);
        let is_news = self.mechanism() == Mechanism::Mounts
            && matches!(failure.step, Step::UserNamespace | Step::Namespaces)
            && is_lasting(failure);
        if is_news {
            self.no_namespaces = Some(failure.clone());
            self.no_broker = broker::check_host().during(Step::Broker).err().filter(is_lasting);
        }
        is_news
    }

    /// The Landlock ABI in use, if there is one.
    pub fn landlock_abi(&self) -> Option<u32> {
        (self.landlock > 0).then_some(self.landlock)
    }

    /// How a sandbox is held on this host.
    pub fn mechanism(&self) -> Mechanism {
        match (&self.no_namespaces, &self.no_broker) {
            (None, _) => Mechanism::Mounts,
            (Some(_), None) => Mechanism::Broker,
            (Some(_), Some(_)) => Mechanism::Landlock,
        }
    }

    /// The mechanism that meets `guarantee`, or what is missing. `foreground` is as in a `Spec`.
    pub fn assess(
        &self,
        guarantee: Guarantee,
        policy: &Policy,
        foreground: bool,
    ) -> Result<&'static str, Gap> {
        let shares_network = policy.network().mode() == NetworkMode::Host;
        let has_routes = policy.network().has_routes();
        let mechanism = match (&self.no_namespaces, guarantee) {
            (_, Guarantee::Network | Guarantee::NetworkAddresses | Guarantee::Loopback)
                if shares_network =>
            {
                Ok("the policy asks for the host's network")
            }
            (Some(failure), _) if self.no_broker.is_none() => self.with_broker(guarantee, failure),
            (Some(_), Guarantee::Network) if has_routes => {
                self.needs(abi::TCP_PORTS, "Landlock's port rules, seccomp")
            }
            (Some(_), Guarantee::NetworkAddresses) if !has_routes => Ok("no port is open"),
            (None, _) => self.with_namespaces(guarantee, shares_network, foreground),
            (Some(failure), _) => self.without_namespaces(guarantee, failure),
        };
        mechanism.map_err(|lack| Gap::new(guarantee, lack, self))
    }

    /// The guarantees that are missing, or the refusal if `policy` requires one of them.
    pub(crate) fn check(
        &self,
        policy: &Policy,
        foreground: bool,
    ) -> Result<Vec<Guarantee>, SetupError> {
        let (optional, required): (Vec<_>, Vec<_>) =
            self.gaps(policy, foreground).partition(|gap| policy.is_optional(gap.guarantee));
        if required.is_empty() {
            return Ok(optional.iter().map(|gap| gap.guarantee).collect());
        }
        Err(gap::refusal(&required, policy))
    }

    /// What the user and the model should know of a sandbox that has started.
    pub fn warnings(&self, policy: &Policy, foreground: bool) -> Vec<String> {
        let gaps: Vec<_> = self.gaps(policy, foreground).collect();
        let mut warnings = gap::warnings(&gaps, self.mechanism());
        if let Some(warning) = &self.foreign_workspace
            && policy.check(Access::Write, Target::folder(policy.workspace())).is_ok()
        {
            warnings.push(warning.clone());
        }
        if self.mechanism() == Mechanism::Landlock {
            warnings.extend(gap::own_files_exposed(policy));
            if self.landlock < abi::NAMED_SOCKETS {
                warnings.extend(gap::sockets_out_of_reach(policy));
            }
        }
        warnings
    }

    fn gaps(&self, policy: &Policy, foreground: bool) -> impl Iterator<Item = Gap> {
        Guarantee::ALL.into_iter().filter_map(move |it| self.assess(it, policy, foreground).err())
    }

    fn with_namespaces(
        &self,
        guarantee: Guarantee,
        shares_network: bool,
        foreground: bool,
    ) -> Result<&'static str, Lack<'_>> {
        match guarantee {
            Guarantee::Files if self.landlock >= abi::RENAMES => Ok("mounts, Landlock"),
            Guarantee::Network | Guarantee::NetworkAddresses | Guarantee::Loopback => {
                Ok("network namespace")
            }
            // Abstract sockets belong to the network namespace.
            Guarantee::HostSockets if shares_network => self.needs(abi::SCOPES, "mounts, Landlock"),
            Guarantee::HostSockets => Ok("mounts, network namespace"),
            Guarantee::SystemCalls => Ok("no capabilities, seccomp"),
            Guarantee::PrivateProc => {
                self.no_proc.as_ref().map_or(Ok("pid namespace"), |it| Err(Lack::Step(it)))
            }
            // A process group reaches across pid namespaces.
            Guarantee::Signals if foreground => self.needs(abi::SCOPES, "pid namespace, Landlock"),
            Guarantee::Signals => Ok("pid namespace"),
            _ => Ok("mounts"),
        }
    }

    fn with_broker<'a>(
        &self,
        guarantee: Guarantee,
        no_namespaces: &'a SetupError,
    ) -> Result<&'static str, Lack<'a>> {
        // A filter holds only while Landlock keeps commands from tracing a process that has none.
        match guarantee {
            Guarantee::PrivateRoot | Guarantee::PrivateProc => Err(Lack::Step(no_namespaces)),
            Guarantee::Signals => self.needs(abi::SCOPES, "Landlock"),
            Guarantee::SystemCalls => self.needs(abi::RENAMES, "no capabilities, seccomp"),
            Guarantee::Files => self.needs(abi::RENAMES, "broker, Landlock"),
            _ => self.needs(abi::RENAMES, "broker"),
        }
    }

    fn without_namespaces<'a>(
        &self,
        guarantee: Guarantee,
        failure: &'a SetupError,
    ) -> Result<&'static str, Lack<'a>> {
        // A filter holds only while Landlock keeps commands from tracing a process that has none.
        let filter = |mechanism| self.needs(abi::RENAMES, mechanism);
        match guarantee {
            Guarantee::Files => self.needs(abi::TRUNCATION, "Landlock"),
            Guarantee::HostSockets if self.landlock >= abi::NAMED_SOCKETS => Ok("Landlock"),
            Guarantee::Network | Guarantee::HostSockets => filter("seccomp"),
            Guarantee::SystemCalls => filter("no capabilities, seccomp"),
            Guarantee::Signals => self.needs(abi::SCOPES, "Landlock"),
            _ => Err(Lack::Step(failure)),
        }
    }

    fn needs(&self, abi: u32, mechanism: &'static str) -> Result<&'static str, Lack<'static>> {
        if self.landlock >= abi { Ok(mechanism) } else { Err(Lack::Landlock(abi)) }
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use nix::errno::Errno;

    use super::*;

    #[test]
    fn a_shortage_never_leads_to_a_weaker_sandbox() {
        let learns = |failure| Findings::new().is_ok_and(|mut it| it.learn_from(&failure));
        assert!(learns(Step::UserNamespace.failed(Errno::EPERM)));
        assert!(!learns(Step::UserNamespace.failed(io::Error::from(Errno::ENFILE))));
        assert!(!learns(Step::Namespaces.failed(Errno::ENOMEM)));
        assert!(!learns(Step::Namespaces.failed(rustix::io::Errno::AGAIN)));
        let wrapped = crate::error::at("/".as_ref())(Errno::EMFILE.into());
        assert!(!learns(Step::Namespaces.failed(wrapped)));
    }
}
