//! The comparison against the deciding functions, over generated policies, paths and hosts.

use std::{fs, path::Path};

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::{Change, diff, reach::reach};
use toolpen_policy::{Access, Places, Policy, Target, network::Endpoint};

const KEYS: [&str; 7] = ["read", "write", "cache", "deny", "protect", "except", "unprotect"];
const ROOTS: [&str; 6] = ["/", "/w", "/w/a", "/opt/home", "/tmp", "/tmp/a"];
const NAMES: [&str; 7] = ["a", "b", "ab", ".env", ".env.example", ".ssh", ".vscode"];

/// Whether it is in the child file, its list, and its path.
type WrittenRule = (bool, &'static str, String);

fn entry(has_globs: bool) -> impl Strategy<Value = WrittenRule> {
    let globs = ["**", "**", "*", "a*", "*b", "?", "{a,ab}", "[!a]", ".env*"];
    let parts = [&NAMES[..], if has_globs { &globs } else { &[] }].concat();
    let choices = (any::<bool>(), select(&KEYS[..]), select(&ROOTS[..]), vec(select(parts), 0..3));
    choices.prop_map(|(is_child, key, root, mut parts)| {
        parts.retain(|part| !KEYS[..3].contains(&key) || NAMES.contains(part));
        (is_child, key, format!("{root}/{}", parts.join("/")))
    })
}

fn load(entries: &[WrittenRule]) -> Policy {
    let folder = tempfile::tempdir().unwrap();
    for (is_child, name, parent) in [(false, "p.toml", "workspace"), (true, "c.toml", "p.toml")] {
        let mut text = format!("version = 1\nextends = {parent:?}\n[filesystem]\n");
        for key in KEYS {
            let own = entries.iter().filter(|it| (it.0, it.1) == (is_child, key));
            text += &format!("{key} = {:?}\n", own.map(|it| &it.2).collect::<Vec<_>>());
        }
        fs::write(folder.path().join(name), text).unwrap();
    }
    Policy::load("c.toml", folder.path(), &Places::new("/w", "/opt/home"))
        .unwrap()
        .without_own_protects()
}

fn assert_agrees(from: &Policy, to: &Policy, changes: &[Change]) {
    for access in [Access::Read, Access::Write] {
        let is_gained =
            |target: Target<'_>| reach(to, access, target) > reach(from, access, target);
        let own: Vec<_> =
            changes.iter().filter(|it| (it.access == "read") == (access == Access::Read)).collect();
        for example in own.iter().filter_map(|it| it.example.as_ref()) {
            assert!(is_gained(Target::file(Path::new(example))), "{access} {example} is not real");
        }
        if !own.is_empty() {
            continue;
        }
        for root in ROOTS.map(Path::new) {
            let paths = NAMES.map(|name| root.join(name));
            for path in paths.iter().flat_map(|path| NAMES.map(|name| path.join(name))) {
                let targets = [Target::file(&path), Target::file(path.parent().unwrap())];
                assert!(!targets.into_iter().any(is_gained), "{access} {path:?} was missed");
            }
        }
    }
}

const HOSTS: &str = "* example.com any.example.com *.example.com *.a.example.com *.com any 0.0.0.0/0 \
    10.0.0.0/8 10.0.0.0/9 10.128.0.0/9 8.0.0.0/6 10.0.0.1 168.0.0.0/8 203.0.113.0/24 126.0.0.0/7 \
    126.0.0.0/8 [::/0] [fd00::/8] [fd00::/9] [fd80::/9] [2002::/16] [2001:db8::1]";
const NAMED: &str = "example.com any.example.com b.example.com a.example.com b.a.example.com b.com \
    b.org any localhost";
const ADDRESSES: &str = "8.0.0.1 10.0.0.1 10.0.0.2 10.200.0.1 11.0.0.1 126.0.0.1 127.0.0.1 168.1.1.1 \
    168.63.129.16 192.168.0.1 203.0.113.7 fd00::1 fdff::1 fe80::1 2002:a00:1:: 2001:db8::1";

fn allow_list(most: usize) -> impl Strategy<Value = Vec<String>> {
    let hosts: Vec<_> = HOSTS.split(' ').collect();
    let rule = (select(hosts), select(&["", "", ":443", ":80"][..]));
    vec(rule.prop_map(|(host, port)| format!("{host}{port}")), 0..most)
}

/// The mode, and `host_ports`.
fn mode() -> impl Strategy<Value = (&'static str, Vec<u16>)> {
    let modes = [&["allowlist"; 10][..], &["none", "host"]].concat();
    (select(modes), prop_oneof![4 => Just(vec![]), 1 => Just(vec![80])])
}

fn load_network((mode, ports): &(&str, Vec<u16>), allow: &[String]) -> Policy {
    let (folder, allow) =
        (tempfile::tempdir().unwrap(), if *mode == "allowlist" { allow } else { &[] });
    let text = format!(
        "version = 1\n[network]\nmode = {mode:?}\nallow = {allow:?}\nhost_ports = {ports:?}"
    );
    fs::write(folder.path().join("p.toml"), text).unwrap();
    Policy::load("p.toml", folder.path(), &Places::new("/w", "/opt/home")).unwrap()
}

fn assert_agrees_on_hosts(from: &Policy, to: &Policy, changes: &[Change]) {
    let (from, to) = (from.network(), to.network());
    for example in changes.iter().filter_map(|it| it.example.as_ref()) {
        let example = Endpoint::parse(example, 0).unwrap();
        assert!(
            to.check(&example).is_ok() && from.check(&example).is_err(),
            "{example} is not real"
        );
    }
    let hosts = NAMED.split(' ').chain(ADDRESSES.split(' '));
    let asked =
        hosts.flat_map(|host| [443, 80, 7].map(|port| Endpoint::parse(host, port).unwrap()));
    let is_reported = |gained: &Endpoint| {
        let mut covering = to.allowed().iter().filter(|rule| rule.covers(gained)).peekable();
        let is_listed = |text: &str| changes.iter().any(|it| it.rule == format!("allow {text:?}"));
        if covering.peek().is_none() {
            !changes.is_empty()
        } else {
            covering.all(|it| is_listed(&it.text))
        }
    };
    for asked in asked.filter(|it| to.check(it).is_ok()) {
        assert!(from.check(&asked).is_ok() || is_reported(&asked), "{asked} was missed");
        for address in ADDRESSES.split(' ').filter(|_| changes.is_empty()) {
            let [before, after] =
                [from, to].map(|it| it.check_address(&asked, address.parse().unwrap()));
            assert!(before.is_ok() || after.is_err(), "{asked} at {address} was missed");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 400, max_shrink_iters: 40, failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_host_is_missed_and_every_example_is_real(
        shared in allow_list(6),
        own in [allow_list(3), allow_list(3)],
        modes in [mode(), mode()],
    ) {
        let [old, new] = [0, 1].map(|it| load_network(&modes[it], &[&shared[..], &own[it]].concat()));
        let found = diff(&old, &new);
        assert_agrees_on_hosts(&old, &new, &found.widened);
        assert_agrees_on_hosts(&new, &old, &found.narrowed);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 64, max_shrink_iters: 40, failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_gain_is_missed_and_every_example_is_real(
        shared in vec(entry(true), 0..10),
        removed in vec(entry(true), 0..2),
        added in vec(entry(true), 0..2),
        moves_one: bool,
    ) {
        let old = load(&[&shared[..], &removed].concat());
        let mut entries = [shared, added].concat();
        if let Some(first) = entries.first_mut() {
            first.0 ^= moves_one;
        }
        let new = load(&entries);
        let found = diff(&old, &new);
        assert_agrees(&old, &new, &found.widened);
        assert_agrees(&new, &old, &found.narrowed);
    }

    #[test]
    fn without_globs_every_change_is_certain(entries in vec(entry(false), 1..10)) {
        let found = diff(&load(&entries[1..]), &load(&entries));
        let mut changes = found.widened.iter().chain(&found.narrowed);
        prop_assert!(changes.all(|it| it.example.is_some()), "{found:?}");
    }
}
