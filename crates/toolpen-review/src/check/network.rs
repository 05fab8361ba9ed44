//! Risks under `[network]`: ways out for secrets, ways into the host's network, and idle rules.

use std::ptr;

use super::{Finding, Kind};
use crate::hosts::{Index, boundary_addresses, is_all_public, range_of};
use toolpen_policy::{
    Author, NetworkMode, Origin,
    network::{AddressClass, HostRule, Hosts, Network},
};

/// Before a country's code, as in `co.uk`, these make a suffix under which names are sold.
const REGISTRY_LABELS: &str = "ac co com edu gov ne net or org";
/// Well-known services that give each customer a name. The list is not complete.
const SHARED_HOSTING: &str = "amazonaws.com s3.amazonaws.com appspot.com azurewebsites.net \
    blob.core.windows.net cloudfront.net fly.dev github.io gitlab.io herokuapp.com netlify.app \
    ngrok.io ngrok-free.app pages.dev run.app trycloudflare.com vercel.app web.app workers.dev";
/// Findings which mean that an agent can read a secret.
const EXPOSING: [Kind; 7] = [
    Kind::GIT_CREDENTIAL,
    Kind::BLOCKLIST_LIFTED,
    Kind::WIDE_EXCEPT,
    Kind::WHOLE_HOME,
    Kind::SECRET_VARIABLE,
    Kind::SECRET_REVEALED,
    Kind::IN_HISTORY,
];

/// `others` are the findings about the rest of the policy.
pub(super) fn findings(network: &Network, others: &[Finding]) -> Vec<Finding> {
    let (index, mut found) = (Index::of(network), Vec::new());
    for rule in network.allowed().iter().filter(|rule| rule.author == Author::User) {
        found.extend(guarded_addresses(rule));
        if is_wide_suffix(rule) {
            let does = "covers names that anyone can get";
            found.push(about(Kind::WIDE_SUFFIX, rule, does, "name the hosts that the work needs"));
        }
        found.extend(shadowed(rule, &index));
    }
    if let Some(origin) = network.mode_origin().filter(|_| network.mode() == NetworkMode::Host) {
        found.push(Kind::HOST_NETWORK.at(
            origin,
            "host",
            "mode \"host\" lets commands reach the host's services, its private network and any \
             cloud metadata, and logs none of it"
                .to_owned(),
            "use `mode = \"allowlist\"`, with `allow`, `host_ports` and `publish`",
        ));
    }
    let routes = network.credentials();
    for route in routes.iter().filter(|it| it.author == Author::User && it.allow.is_none()) {
        let (name, url) = (&route.name, route.url());
        let message =
            format!("credential {name:?} lets an agent do all that its secret can at {url}");
        let fix = "list the requests that the work needs in its `allow`";
        let finding = Kind::OPEN_CREDENTIAL.at(&route.origin, name, message, fix);
        found.push(Finding { hosts: vec![url], ..finding });
    }
    for port in network.host_ports() {
        found.push(Kind::HOST_PORT.at(
            &port.origin,
            &port.number.to_string(),
            format!(
                "host_ports {} lets commands use all that the host's service there offers",
                port.number
            ),
            "make sure that it cannot run programs or read files for them, and accept the finding",
        ));
    }
    // Accepting that an agent reads a secret is not accepting that it can send it away.
    let secret = others.iter().find(|it| EXPOSING.iter().any(|kind| kind.id == it.id));
    let hosts = || destinations(network).map(|(text, _)| text).collect();
    let way_out = secret.and_then(|secret| way_out(network, secret));
    found.extend(way_out.map(|finding| Finding { hosts: hosts(), ..finding }));
    found
}

fn about(kind: Kind, rule: &HostRule, does: &str, fix: &str) -> Finding {
    let finding = kind.at(&rule.origin, &rule.text, format!("allow {:?} {does}", rule.text), fix);
    Finding { hosts: vec![rule.text.clone()], ..finding }
}

/// Where an agent can send data: each entry of `allow`, and each credential route's URL.
fn destinations(network: &Network) -> impl Iterator<Item = (String, &Origin)> {
    let allowed = network.allowed().iter().map(|rule| (rule.text.clone(), &rule.origin));
    allowed.chain(network.credentials().iter().map(|route| (route.url(), &route.origin)))
}

fn way_out(network: &Network, secret: &Finding) -> Option<Finding> {
    let anywhere = format!("an agent can send what it reads anywhere, and {}", secret.message);
    let fix = "allow only the hosts that the work needs, or keep secrets from the agent";
    if network.mode() == NetworkMode::Host {
        return Some(Kind::NETWORK_WITH_SECRETS.at(network.mode_origin()?, "host", anywhere, fix));
    }
    let is_open = |rule: &&HostRule| {
        rule.hosts == Hosts::Public
            || is_wide_suffix(rule)
            || range_of(rule).is_some_and(|it| it.prefix_len() < 7)
    };
    if let Some(rule) = network.allowed().iter().find(is_open) {
        return Some(Kind::NETWORK_WITH_SECRETS.at(&rule.origin, &rule.text, anywhere, fix));
    }
    let (first, origin) = destinations(network).next()?;
    Some(Kind::ALLOWLIST_WITH_SECRETS.at(
        origin,
        "allowlist",
        format!(
            "an agent can send what it reads to each allowed host, such as {:?}, and {}",
            first, secret.message
        ),
        "keep secrets from the agent, or, if no allowed host takes a stranger's uploads, accept \
         this and name those hosts in `hosts`",
    ))
}

fn guarded_addresses(rule: &HostRule) -> Option<Finding> {
    let range = range_of(rule)?;
    let first = |wanted| boundary_addresses(range).find(|it| AddressClass::of(*it) == wanted);
    if let Some(address) = first(AddressClass::Metadata) {
        let does = format!("covers {address}, where a cloud hands out the machine's credentials");
        return Some(about(Kind::METADATA, rule, &does, "remove it, or narrow the range"));
    }
    let address = first(AddressClass::Private).or_else(|| first(AddressClass::LinkLocal))?;
    let does = format!(
        "covers the {} address {address}, in the host's own network",
        AddressClass::of(address)
    );
    let fix = "narrow it to one address and port, and accept the finding with a reason";
    Some(about(Kind::PRIVATE_ADDRESS, rule, &does, fix))
}

fn is_wide_suffix(rule: &HostRule) -> bool {
    let Hosts::Below(suffix) = &rule.hosts else { return false };
    let Some((label, rest)) = suffix.split_once('.') else { return true };
    (rest.len() == 2 && REGISTRY_LABELS.split(' ').any(|it| it == label))
        || SHARED_HOSTING.split(' ').any(|it| it == suffix)
}

fn shadowed(rule: &HostRule, index: &Index) -> Option<Finding> {
    let mut wider = index.around(&rule.hosts, rule.port);
    if range_of(rule).is_some_and(is_all_public) {
        wider.extend(index.around(&Hosts::Public, rule.port));
    }
    let wider = wider.into_iter().find(|it| !ptr::eq(*it, rule))?;
    let fix = match wider.author {
        Author::User => "remove one of the two",
        _ => "to allow only your own list, extend \"workspace\" and set `mode = \"allowlist\"`",
    };
    Some(about(Kind::SHADOWED, rule, &format!("adds nothing to {wider}"), fix))
}
