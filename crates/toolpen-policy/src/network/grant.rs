//! Judges a host or port that is to be added to a running session.

use super::{Endpoint, Host, HostRule, Hosts, Network, NetworkMode};
use crate::Grant;

impl Network {
    /// Returns the grant in its usual form, or `None` if it adds nothing. `widened` has it already.
    /// An error is the floor's ceiling, in words.
    pub(crate) fn judge_grant(
        &self,
        widened: &Self,
        grant: &Grant,
    ) -> Result<Option<Grant>, String> {
        let (ceiling, is_covered, exact) = match (grant, widened.allow.last()) {
            (&Grant::Port(port), _) => {
                let to = Endpoint { host: Host::Name("localhost".to_owned()), port };
                (self.ceiling_against(&to), self.refusal(&to).is_none(), grant.clone())
            }
            (_, Some(rule)) => {
                let host = rule.example();
                let ceiling = match rule.port {
                    Some(port) => self.ceiling_against(&Endpoint { host, port }),
                    None => self.ceiling_against_host(Some(&host.to_string())),
                };
                let is_covered = self.allow.iter().any(|known| known.includes(rule));
                (ceiling, is_covered, Grant::Host(rule.usual_form()))
            }
            (_, None) => return Ok(None),
        };
        match ceiling {
            Some(ceiling) => Err(format!("it is ruled out by {}", ceiling.refuse("").cause)),
            None => Ok((!is_covered && self.mode != NetworkMode::Host).then_some(exact)),
        }
    }
}

impl HostRule {
    /// A host that it covers. For a wildcard, it is one that only a wildcard would.
    fn example(&self) -> Host {
        match &self.hosts {
            Hosts::Public => Host::Name("any.invalid".to_owned()),
            Hosts::Below(name) => Host::Name(format!("any-name-at-all.{name}")),
            Hosts::Name(name) => Host::Name(name.clone()),
            Hosts::Range(range) => Host::Address(range.addr()),
        }
    }

    fn includes(&self, other: &Self) -> bool {
        let is_one_name = matches!(other.hosts, Hosts::Name(_));
        (self.hosts == other.hosts || (is_one_name && self.covers_host(&other.example())))
            && (self.port.is_none() || self.port == other.port)
    }

    /// In ASCII and lower case, so that a name cannot pass for another.
    fn usual_form(&self) -> String {
        let hosts = match &self.hosts {
            Hosts::Name(name) => name.clone(),
            Hosts::Below(name) => format!("*.{name}"),
            Hosts::Range(range) if range.prefix_len() == range.max_prefix_len() => {
                self.example().to_string()
            }
            Hosts::Public | Hosts::Range(_) => return self.text.clone(),
        };
        self.port.map_or(hosts.clone(), |port| format!("{hosts}:{port}"))
    }
}
