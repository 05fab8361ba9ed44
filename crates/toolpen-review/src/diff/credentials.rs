//! The requests that one policy's credential routes carry and another's do not.

use std::ffi::OsString;

use toolpen_policy::{
    Policy,
    network::{Credential, SecretSource},
};

use super::{Change, Side};

/// Only a rule for every method allows it.
const ANY_METHOD: &str = "EXAMPLE";

/// What `to` lets commands do with a secret, and `from` does not.
pub(super) fn gains(from: &Policy, to: &Policy) -> Vec<Change> {
    let mut changes = Vec::new();
    for route in to.network().credentials() {
        let carries_the_same = |old: &&Credential| {
            (&old.site, &old.secret, &old.header_value)
                == (&route.site, &route.secret, &route.header_value)
                && old.header_name.eq_ignore_ascii_case(&route.header_name)
        };
        let earlier = || from.network().credentials().iter().filter(carries_the_same);
        for (method, path) in widest_requests(route) {
            let asked = if method == "*" { ANY_METHOD } else { method };
            if !earlier().any(|old| old.check(asked, &path).is_ok()) {
                changes.push(Change {
                    area: "credentials",
                    access: "request",
                    example: Some(format!("{method} {}{path}", route.site)),
                    rule: format!(
                        "credential {:?}, with the secret in {}",
                        route.name, route.secret
                    ),
                    origin: route.origin.clone(),
                    side: Side::New,
                });
                // One example says enough of a route that has no rules.
                if route.allow.is_none() {
                    break;
                }
            }
        }
    }
    for route in from.network().credentials() {
        if let SecretSource::Env(name) = &route.secret
            && passes(to, name)
            && !passes(from, name)
        {
            changes.push(Change {
                area: "environment",
                access: "pass",
                example: Some(name.clone()),
                rule: format!("credential {:?}", route.name),
                origin: route.origin.clone(),
                side: Side::Old,
            });
        }
    }
    changes
}

/// Requests with `*` left in them. Only another `*` matches one, so what allows these allows all.
fn widest_requests(route: &Credential) -> Vec<(&str, String)> {
    let base = route.path.trim_end_matches('/');
    match &route.allow {
        Some(rules) => rules.iter().map(|it| (&*it.method, format!("{base}{}", it.path))).collect(),
        None => vec![("*", format!("{base}/*")), ("*", route.path.clone())],
    }
}

fn passes(policy: &Policy, name: &str) -> bool {
    let variable: (OsString, OsString) = (name.into(), "the host's value".into());
    policy.environment([variable.clone()]).contains(&variable)
}
