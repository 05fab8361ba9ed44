//! All of `toolpen-policy`.

use std::{
    error::Error,
    ffi::{OsStr, OsString},
    net::IpAddr,
    ops::Range,
    path::{Path, PathBuf},
};

use serde_json::json;
use toolpen_policy::{
    Access, Author, Decision, Denial, Guarantee, Limit, Limits, Link, NetworkMode, Origin, Places,
    Policy, PolicyError, Reason, Rule, RuleKind, TOKEN_VARIABLE, Target, name_as_asked,
    network::{self, AddressClass, Endpoint, Host, HostRule, Network, Port},
    normalize, resolve,
};

pub(crate) fn use_all(home: &Path) -> Result<(), Box<dyn Error>> {
    let mut places = Places::new(home.join("shop"), home);
    places.profile_homes = vec![home.join("profiles")];
    places.programs = Vec::<PathBuf>::new();
    assert_eq!([&places.workspace, &places.home], [&home.join("shop"), &home.to_owned()]);
    let policy: Policy = Policy::load("policy.toml", home, &places)?;

    let PolicyError { origin, problem, remedy } =
        Policy::load("missing.toml", home, &places).unwrap_err();
    let [problem, remedy]: [String; 2] = [problem, remedy];
    assert!(PolicyError { origin, problem, remedy }.to_string().contains("missing.toml"));

    decisions(&policy);
    rules(&policy);
    settings(&policy);
    narrowed_copies(&policy);
    connections(policy.network())?;
    paths(home)
}

fn reason(policy: &Policy, access: Access, path: &Path) -> String {
    let Decision { reason } = policy.decide(access, Target::file(path));
    let verdict = if (Decision { reason }).is_allowed() { "may" } else { "may not" };
    let access = match access {
        Access::Read => "read",
        Access::Write => "write",
    };
    let why: &str = match reason {
        Reason::Granted(rule) | Reason::Restricted(rule) => match rule.author {
            Author::Blocklist => "blocklist",
            Author::Shipped => "shipped",
            Author::User => "user",
            Author::Toolpen => "toolpen",
        },
        Reason::PrivateTmp => "private",
        Reason::Unconfined => "unconfined",
        Reason::NotGranted => "not granted",
    };
    format!("{verdict} {access}: {why}")
}

fn decisions(policy: &Policy) {
    let (shop, home): (&Path, &Path) = (policy.workspace(), policy.home());
    assert_eq!(reason(policy, Access::Write, &shop.join("a")), "may write: shipped");
    assert_eq!(reason(policy, Access::Read, &shop.join(".env")), "may not read: blocklist");
    assert_eq!(reason(policy, Access::Read, &shop.join("a.db")), "may not read: user");
    assert_eq!(reason(policy, Access::Write, Path::new("/tmp/a")), "may write: private");
    assert_eq!(reason(policy, Access::Read, &home.join("a")), "may not read: not granted");

    let secret = shop.join(".env");
    let rule: &Rule = policy.restrictions_on(Access::Read, Target::file(&secret)).next().unwrap();
    assert!(!policy.may_lift_beneath(rule, home.join("scratch").as_path()));
    assert!(policy.may_allow_beneath(home) && policy.may_restrict_name(OsStr::new(".env")));
    assert!(policy.leaves_a_way_through(home));

    let refused: Result<(), Denial> = policy.check(Access::Read, Target::file(&secret));
    let Denial { access, target, rule, remedy } = refused.unwrap_err();
    let stored = json!({ "access": access, "target": target, "rule": rule, "remedy": remedy });
    let [access, target, rule, remedy]: [String; 4] = [access, target, rule, remedy];
    let denial = Denial { access, target, rule, remedy };
    assert_eq!(serde_json::from_value::<Denial>(stored).unwrap(), denial);
    assert_eq!(policy.check(Access::Read, Target::folder(shop)), Ok(()));
    assert_eq!(policy.check_tool("terminal"), Ok::<(), Denial>(()));
    assert!(policy.check_tool("todo").is_err());
}

fn rules(policy: &Policy) {
    let own = |kind: RuleKind| -> &Rule {
        let mut rules = policy.filesystem_rules();
        rules.find(|rule| rule.kind == kind && rule.author == Author::User).unwrap()
    };
    let keys: [&'static str; 7] = {
        use RuleKind::{Cache, Deny, Except, Protect, Read, Unprotect, Write};
        [Read, Write, Cache, Protect, Deny, Except, Unprotect].map(|kind| own(kind).kind.key())
    };
    assert_eq!(keys, ["read", "write", "cache", "protect", "deny", "except", "unprotect"]);

    let deny = own(RuleKind::Deny);
    let (text, links): (&String, &Vec<Link>) = (&deny.text, &deny.links);
    assert!(text == "**/*.{sqlite,db}" && links.is_empty());
    let Origin { file, line, columns, .. } = deny.origin.clone();
    let (file, line, columns): (String, usize, Range<usize>) = (file, line, columns);
    assert!(file.ends_with("policy.toml") && line == 9 && !columns.is_empty());
    let shop: &Path = deny.path();
    assert!(deny.is_glob() && deny.is_floating() && !deny.goes_by_name());
    assert!(deny.covers(Target::file(&shop.join("a/b.db"))) && deny.reaches_into(shop));
    let grants: &[Rule] = policy.grants();
    assert!(grants.iter().any(Rule::is_system_grant) && policy.grants_programs());
    assert!(policy.restrictions().any(|rule: &Rule| rule.text == "deploy"));
}

fn settings(policy: &Policy) {
    let (name, hash): (&str, String) = (policy.name(), policy.hash());
    assert!(name.ends_with("policy.toml") && hash.len() == 64);

    let Limits { memory, processes, storage, .. } = policy.limits();
    let limits: [&Option<Limit>; 3] = [memory, processes, storage];
    assert_eq!(limits.map(|it| it.as_ref().unwrap().value), [4 << 30, 512u64, 2 << 30]);
    let limit = memory.as_ref().unwrap();
    let (origin, reached): (&Origin, Denial) = (&limit.origin, limit.reached());
    assert!(reached.rule.contains(&origin.to_string()));

    let host = ["SHOP_ID", "OTHER", TOKEN_VARIABLE].map(|name| (name.into(), "1".into()));
    let passed: Vec<(OsString, OsString)> = policy.environment(host);
    let has = |name: &str| passed.iter().any(|it| it.0 == name);
    assert!(has("SHOP_ID") && has("CI") && !has("OTHER") && !has("TOOLPEN_TOKEN"));

    let all: [Guarantee; 12] = Guarantee::ALL;
    let named = [
        (Guarantee::Files, "files"),
        (Guarantee::Network, "network"),
        (Guarantee::NetworkAddresses, "network-addresses"),
        (Guarantee::HostSockets, "host-sockets"),
        (Guarantee::SystemCalls, "system-calls"),
        (Guarantee::PrivateRoot, "private-root"),
        (Guarantee::SecretMasks, "secret-masks"),
        (Guarantee::ProtectedPaths, "protected-paths"),
        (Guarantee::PrivateStorage, "private-storage"),
        (Guarantee::Loopback, "loopback"),
        (Guarantee::PrivateProc, "private-proc"),
        (Guarantee::Signals, "signals"),
    ];
    assert_eq!(all.map(|it| (it, it.name())), named);
    assert!(named.iter().all(|(guarantee, name)| name.parse() == Ok(*guarantee)));
    assert!(policy.is_optional(Guarantee::Signals) && !policy.is_optional(Guarantee::Files));
}

fn narrowed_copies(policy: &Policy) {
    let database = policy.workspace().join("a.db");
    let omitted: Option<Policy> = policy.omitting("**/*.{sqlite,db}");
    for copy in [policy.without_denies(), omitted.unwrap()] {
        assert_eq!(reason(&copy, Access::Read, &database), "may read: shipped");
    }
    let local: Policy = policy.clone().without_grants();
    assert_eq!(reason(&local, Access::Write, Path::new("/srv/a")), "may write: unconfined");
    let tmp = PathBuf::from("/srv/private");
    let in_place: Policy = policy.clone().without_namespaces(tmp.clone());
    assert!(in_place.decide(Access::Write, Target::file(&tmp.join("a"))).is_allowed());
    assert!(policy.clone().without_published_ports().network().published().is_empty());
    assert_eq!(policy.clone().publishing_no_port().network().published()[0].number, 0);
}

/// Nothing here connects: these are verdicts.
fn connections(network: &Network) -> Result<(), Box<dyn Error>> {
    let modes: [network::NetworkMode; 3] =
        [NetworkMode::None, NetworkMode::Allowlist, NetworkMode::Host];
    assert_eq!(modes.map(|it| it.to_string()), ["none", "allowlist", "host"]);
    assert!(network.mode() == NetworkMode::Allowlist && network.has_routes());
    let ports: [&Port; 2] = [&network.host_ports()[0], &network.published()[0]];
    assert_eq!(ports.map(|it| (it.number, it.origin.line)), [(5432u16, 17), (3000, 18)]);

    let parsed: Result<Endpoint, String> = Endpoint::parse("example.com", 443);
    let allowed = Endpoint { host: Host::Name("example.com".to_owned()), port: 443u16 };
    assert_eq!(parsed?, allowed);
    let other = Endpoint { host: "example.net".parse()?, ..allowed.clone() };
    assert_eq!(network.check(&allowed), Ok::<(), Denial>(()));
    assert!(network.check(&other).is_err());
    assert!(network.clone().with_any_public_host().check(&other).is_ok());
    assert_eq!(network.refuse_direct(Some("example.net")).access, "connect");
    let _: fn(&HostRule, &Endpoint) -> bool = HostRule::covers;

    let host: Host = "127.0.0.1".parse()?;
    assert!(host.is_loopback());
    let loopback: IpAddr = match host {
        Host::Address(address) => address,
        Host::Name(name) => return Err(name.into()),
    };
    assert!(network.check_address(&allowed, loopback).is_err());
    for (address, class) in [
        ("1.2.3.4", AddressClass::Public),
        ("127.0.0.1", AddressClass::Loopback),
        ("10.0.0.1", AddressClass::Private),
        ("169.254.0.1", AddressClass::LinkLocal),
        ("169.254.169.254", AddressClass::Metadata),
        ("240.0.0.1", AddressClass::Reserved),
    ] {
        assert_eq!(AddressClass::of(address.parse()?), class);
    }
    Ok(())
}

fn paths(home: &Path) -> Result<(), Box<dyn Error>> {
    let Link { path, target } = Link { path: home.join("link"), target: home.join("shop") };
    std::os::unix::fs::symlink(&target, &path)?;
    let functions: [fn(&Path) -> PathBuf; 3] = [normalize, resolve, name_as_asked];
    let asked = home.join("scratch/../link/a");
    assert_eq!(functions.map(|it| it(&asked)), [path.join("a"), target.join("a"), path.join("a")]);
    Ok(())
}
