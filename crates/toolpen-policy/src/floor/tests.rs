//! No policy gets past a floor, by a model of the floor that shares no code with the loader.

use std::{fs, path::Path};

use globset::GlobBuilder;
use proptest::{
    option,
    prelude::*,
    sample::{select, subsequence},
    test_runner::RngSeed,
};

use super::{Feature, FloorFile, file::is_roots_alone};
use crate::{
    Access, Guarantee, NetworkMode, Places, Policy, Reason, Target,
    network::{Endpoint, Network},
};

const GLOBS: [&str; 7] = ["/w", "/w/a", "/w/a/b", "/w/**/b", "/w/*/*.k", "/s", "/s/**/*.k"];
const GRANTS: [&str; 5] = ["/", "/w/a", "/w/a/b", "/s", "/s/a/x.k"];
const PATHS: [&str; 8] =
    ["/w/x", "/w/a/x", "/w/a/b", "/w/a/b/x", "/w/c/b/x", "/w/a/x.k", "/s/x", "/s/a/x.k"];
const HOSTS: [&str; 5] = ["a.test:443", "a.test:80", "x.b.test:443", "10.1.2.3:22", "1.2.3.4:80"];
/// Each rule, with the places in [`HOSTS`] of what it names.
const HOST_RULES: [(&str, &[usize]); 6] = [
    ("*", &[0, 1, 2, 4]),
    ("a.test", &[0, 1]),
    ("a.test:443", &[0]),
    ("*.b.test", &[2]),
    ("10.0.0.0/8", &[3]),
    ("0.0.0.0/0", &[3, 4]),
];
const PORTS: [u16; 3] = [3128, 5432, 8080];

type HostRules = Vec<(&'static str, &'static [usize])>;

/// What a policy and a floor can both say.
#[derive(Clone, Debug)]
struct Terms {
    deny: Vec<&'static str>,
    protect: Vec<&'static str>,
    mode: Option<&'static str>,
    allow: Option<HostRules>,
    host_ports: Option<Vec<u16>>,
    processes: Option<u64>,
    guarantees: Vec<Guarantee>,
}

fn some_of<T: Clone + std::fmt::Debug + 'static>(
    all: &[T],
) -> impl Strategy<Value = Vec<T>> + use<T> {
    subsequence(all.to_vec(), 0..=3)
}

prop_compose! {
    fn terms()(
        deny in some_of(&GLOBS[1..]),
        protect in some_of(&GLOBS),
        mode in option::of(select(vec!["none", "allowlist", "allowlist", "host"])),
        allow in option::of(some_of(&HOST_RULES)),
        host_ports in option::of(some_of(&PORTS)),
        processes in option::of(8..100_u64),
        guarantees in subsequence(Guarantee::ALL.to_vec(), 0..=12),
    ) -> Terms {
        let allow = allow.filter(|_| mode == Some("allowlist"));
        Terms { deny, protect, mode, allow, host_ports, processes, guarantees }
    }
}

impl Terms {
    /// The file less its first lines, from the lists of `[filesystem]` on.
    fn toml(&self, guarantees_key: &str) -> String {
        fn line(key: &str, value: Option<impl std::fmt::Debug>) -> String {
            value.map(|value| format!("{key} = {value:?}\n")).unwrap_or_default()
        }
        let allow = self.allow.as_ref().map(|rules| Vec::from_iter(rules.iter().map(|it| it.0)));
        let guarantees = Vec::from_iter(self.guarantees.iter().map(|it| it.name()));
        format!(
            "deny = {:?}\nprotect = {:?}\n[network]\n{}{}{}[limits]\n{}[sandbox]\n{}",
            self.deny,
            self.protect,
            line("mode", self.mode),
            line("allow", allow),
            line("host_ports", self.host_ports.as_ref()),
            line("processes", self.processes),
            line(guarantees_key, Some(guarantees)),
        )
    }

    fn refuses(&self, access: Access, path: &str) -> bool {
        let protects = self.protect.iter().filter(|_| access == Access::Write);
        self.deny.iter().chain(protects).any(|glob| {
            let glob = GlobBuilder::new(glob).literal_separator(true).build().unwrap();
            let matcher = glob.compile_matcher();
            Path::new(path).ancestors().any(|above| matcher.is_match(above))
        })
    }

    fn admits_host(&self, at: usize) -> bool {
        let lists = |rules: &HostRules| rules.iter().any(|(_, named)| named.contains(&at));
        self.mode != Some("none") && self.allow.as_ref().is_none_or(lists)
    }

    fn admits_port(&self, port: u16) -> bool {
        let bounds_hosts = self.mode == Some("none") || self.allow.is_some();
        self.host_ports.as_ref().map_or(!bounds_hosts, |ports| ports.contains(&port))
    }
}

fn load(policy: &str, floors: &[String], account_home: Option<&str>) -> Policy {
    let folder = tempfile::tempdir().unwrap();
    let mut places = Places::new("/w", "/opt/home");
    places.account_home = account_home.map(Into::into);
    for (at, text) in floors.iter().enumerate() {
        let path = folder.path().join(format!("floor{at}.toml"));
        fs::write(&path, text).unwrap();
        places.floors.push(FloorFile::read(&path).unwrap());
    }
    fs::write(folder.path().join("p.toml"), policy).unwrap();
    Policy::load("p.toml", folder.path(), &places).unwrap()
}

fn connects(network: &Network, to: &str) -> bool {
    network.check(&Endpoint::parse(to, 0).unwrap()).is_ok()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_policy_gets_past_a_floor(
        own in terms(),
        writes in some_of(&GRANTS),
        lifts in some_of(&GLOBS),
        floors in proptest::collection::vec(terms(), 1..=2),
    ) {
        let text = format!(
            "version = 1\n[filesystem]\nwrite = {writes:?}\nexcept = {lifts:?}\nunprotect = {lifts:?}\n{}",
            own.toml("optional")
        );
        let files = floors.iter().map(|it| format!("version = 1\n[filesystem]\n{}", it.toml("required")));
        let (free, bound) = (load(&text, &[], None), load(&text, &Vec::from_iter(files), None));

        for (path, access) in PATHS.iter().flat_map(|it| [(it, Access::Read), (it, Access::Write)]) {
            let target = Target::file(Path::new(path));
            let is_refused = floors.iter().any(|floor| floor.refuses(access, path));
            let allows = |policy: &Policy| policy.decide(access, target).is_allowed();
            prop_assert_eq!(allows(&bound), allows(&free) && !is_refused, "{} {}", access, path);
            let is_by_floor = bound.refusal(access, target).is_some_and(|it| it.is_by_floor());
            prop_assert_eq!(is_by_floor, is_refused);
            prop_assert!(!is_refused || !allows(&bound.clone().without_grants()));
        }

        let (before, after) = (free.network(), bound.network());
        let is_lowered = before.mode() == NetworkMode::Host && after.mode() != NetworkMode::Host;
        let hosts = HOSTS.iter().enumerate().map(|(at, host)| {
            (host.to_string(), floors.iter().all(|floor| floor.admits_host(at)))
        });
        let ports = PORTS.map(|port| {
            (format!("localhost:{port}"), floors.iter().all(|floor| floor.admits_port(port)))
        });
        for (to, is_admitted) in hosts.chain(ports) {
            let is_expected = connects(before, &to) && is_admitted;
            // The host's network comes down to public hosts and listed ports, which may be less.
            prop_assert!(connects(after, &to) == is_expected || (is_lowered && is_expected), "{}", to);
            prop_assert!(is_admitted || !connects(&after.clone().with_any_public_host(), &to));
            let refusal = after.refusal(&Endpoint::parse(&to, 0).unwrap());
            prop_assert_eq!(refusal.is_some_and(|it| it.is_by_floor()), !is_admitted);
        }
        for floor in &floors {
            prop_assert!(after.host_ports().iter().all(|port| floor.admits_port(port.number)));
            prop_assert!(floor.mode.is_none_or(|it| it == "host") || after.mode() != NetworkMode::Host);
            prop_assert!(floor.mode != Some("none") || after.mode() == NetworkMode::None);
            prop_assert!(floor.guarantees.iter().all(|it| !bound.is_optional(*it)));
        }
        let least = floors.iter().chain([&own]).filter_map(|it| it.processes).min();
        prop_assert_eq!(bound.limits().processes.as_ref().map(|it| it.value), least);
        prop_assert!(!bound.is_optional(Guarantee::Files));
        prop_assert_eq!(bound.hash(), free.hash());
    }
}

#[test]
fn another_home_variable_does_not_move_a_floors_rule() {
    let floor = "version = 1\n[filesystem]\ndeny = ['~/vault']".to_owned();
    let policy = load("version = 1\n[filesystem]\nread = ['/']", &[floor], Some("/opt/real"));
    let reason = |path| policy.decide(Access::Read, Target::file(Path::new(path))).reason;
    for path in ["/opt/real/vault/a", "/opt/home/vault/a"] {
        assert!(matches!(reason(path), Reason::Restricted(rule) if rule.is_from_floor()));
    }
    assert!(matches!(reason("/opt/real/notes"), Reason::Granted(_)));
}

#[test]
fn a_further_floor_cannot_allow_what_the_first_forbids() {
    let floor = |value| {
        format!(
            "version = 1\n[sandbox]\nlocal = {value}\nlive_grants = {value}\ncredentials = {value}"
        )
    };
    for feature in [Feature::Local, Feature::LiveGrants, Feature::Credentials] {
        let forbids = |floors: &[_]| load("version = 1", floors, None).floor().refusal(feature);
        assert!(forbids(&[floor(false), floor(true)]).is_some());
        assert!(forbids(&[floor(true)]).is_none() && forbids(&[]).is_none());
        assert_eq!(forbids(&["version = 1".to_owned()]).is_some(), feature == Feature::Local);
    }
}

#[test]
fn a_floor_on_storage_never_raises_what_follows_memory() {
    let floor = ["version = 1\n[limits]\nstorage = '2GiB'".to_owned()];
    let storage = |memory| {
        let policy = load(&format!("version = 1\n[limits]\nmemory = '{memory}'"), &floor, None);
        policy.limits().storage.as_ref().map(|limit| limit.value)
    };
    assert_eq!([storage("1GiB"), storage("8GiB")], [None, Some(2 << 30)]);
}

#[test]
fn only_root_may_be_able_to_write_the_systems_floor() {
    let verdicts = [(0, 0o644), (1000, 0o444), (0, 0o664), (0, 0o1777)];
    assert_eq!(
        verdicts.map(|(owner, mode)| is_roots_alone(owner, mode)),
        [true, false, false, false]
    );
}
