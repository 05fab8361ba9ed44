use super::{AddressClass::*, *};
use crate::{Author, provenance::Written};

fn rule(text: &str) -> Result<HostRule, crate::PolicyError> {
    let origin = Origin::whole("test".to_owned());
    HostRule::parse(Written { text: text.to_owned(), origin, author: Author::User })
}

fn network(allow: &[&str]) -> Network {
    let allow = allow.iter().map(|text| rule(text).unwrap()).collect();
    Network { mode: NetworkMode::Allowlist, allow, ..Network::default() }
}

fn to(text: &str) -> Endpoint {
    Endpoint::parse(text, 443).unwrap()
}

#[test]
fn addresses_have_their_class_in_every_spelling() {
    for (class, spellings) in [
        (Public, "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.128.0.0 203.0.113.7"),
        (Public, "2001:db8::1 ::ffff:203.0.113.7 64:ff9b::cb00:7107"),
        (
            Loopback,
            "127.0.0.1 127.1 0x7f.1 0177.0.0.1 2130706433 127.0.0.1. 0 0.0.0.0 １２７.0.0.1",
        ),
        (Loopback, "::1 [::1] :: ::ffff:127.0.0.1 [::ffff:7f00:1] 64:ff9b::7f00:1 2002:7f00:1::"),
        (Private, "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.1 198.19.0.1 0xa000001"),
        (Private, "fc00::1 fdff::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:c0a8:101::1"),
        (Private, "198.18.0.1 2001:2::1 2001:2:0:ffff::1 64:ff9b:1::1 64:ff9b::c612:1"),
        (
            Reserved,
            "192.0.0.9 2001:1::1 2001:2:1::1 2001:10::1 2001:20::1 2001:1ff::1 100::1 5f00::1",
        ),
        (Public, "192.31.196.1 2001:4:112::1 2001:3::1 2001:200::1 3fff::1"),
        (LinkLocal, "169.254.0.1 fe80::1 febf::1"),
        (Metadata, "169.254.169.254 2852039166 0251.0376.0251.0376 ::ffff:a9fe:a9fe"),
        (Metadata, "100.100.100.200 168.63.129.16 fd00:ec2::254 64:ff9b::a9fe:a9fe"),
        (Reserved, "224.0.0.1 255.255.255.255 ff02::1 2001::1 ::10.0.0.1"),
    ] {
        for spelling in spellings.split(' ') {
            let Ok(Host::Address(address)) = spelling.parse() else { panic!("{spelling}") };
            assert_eq!(AddressClass::of(address), class, "{spelling}");
        }
    }
}

#[test]
fn rules_match_whole_labels_and_ports() {
    for (text, covered, others) in [
        ("Example.COM.", "example.com EXAMPLE.com.:22", "a.example.com aexample.com example.co"),
        ("example.com:443", "example.com:443", "example.com:80 example.com:4433"),
        ("*.example.com", "a.example.com a.b.example.com.", "example.com aexample.com"),
        ("*.example.com", "a.example.com", "a.example.com.example.org"),
        ("bücher.example", "xn--bcher-kva.example BÜCHER.example", "bucher.example"),
        ("*", "example.com 203.0.113.7:1", "10.0.0.1 169.254.169.254 localhost a.localhost [::1]"),
        ("*:80", "example.com:80", "example.com:443"),
        ("10.0.0.1", "10.1 0xa000001 [::ffff:10.0.0.1]", "10.0.0.2"),
        ("10.1.2.3/16:443", "10.1.0.0 10.1.255.255", "10.2.0.0 10.1.0.0:80"),
        ("::ffff:10.1.0.0/112", "10.1.2.3", "10.2.0.0"),
        ("[fd00::/8]:443", "fd00::1 [FD12:0::1]", "fc00::1 [fd00::1]:80"),
        ("0.0.0.0/0", "10.0.0.1", "127.0.0.1 0.0.0.0 example.com"),
    ] {
        let network = network(&[text]);
        covered.split(' ').for_each(|it| assert!(network.check(&to(it)).is_ok(), "{text} {it}"));
        others.split(' ').for_each(|it| assert!(network.check(&to(it)).is_err(), "{text} {it}"));
    }
}

#[test]
fn a_name_covers_only_public_addresses() {
    let reaches = |allow: &[&str], address: &str| {
        network(allow).check_address(&to("mirror.example"), address.parse().unwrap()).is_ok()
    };
    for name in ["mirror.example", "*.example", "*"] {
        assert!(reaches(&[name], "203.0.113.7"));
        for address in ["10.1.2.3", "::ffff:10.1.2.3", "169.254.169.254", "fe80::1", "127.0.0.1"] {
            assert!(!reaches(&[name], address), "{name} {address}");
        }
    }
    assert!(reaches(&["*", "10.1.0.0/16"], "::ffff:10.1.2.3"));
    assert!(!reaches(&["*", "10.1.0.0/16:80"], "10.1.2.3"));
    assert!(!reaches(&["*", "0.0.0.0/0", "::/0"], "127.0.0.1"));
    assert!(!reaches(&["*", "0.0.0.0/0", "::/0"], "::1"));
}

#[test]
fn a_rule_that_cannot_hold_names_its_remedy() {
    for (texts, remedy) in [
        ("localhost:80 LOCALHOST.:80 a.localhost:80 127.1:80 [::1]:80", "host_ports = [80]"),
        ("127.0.0.0/8 0.0.0.0 *.localhost", "host_ports"),
        ("https://me:pw@example.com/a", "just its host, \"example.com\""),
        (
            "*example.com a.*.com example.com/a a..b example.com:0 example.com:x *.10.0.0.1",
            "such as",
        ),
        ("example.com:65536 me@example.com 10.0.0.0/33 a,b.example ", "such as"),
    ] {
        for text in texts.split(' ') {
            let error = rule(text).expect_err(text);
            assert!(error.remedy.contains(remedy), "{text}: {error}");
        }
    }
}

#[test]
fn a_host_without_a_port_passes_if_any_port_of_it_would() {
    let network = network(&["db.example:5432", "*.example.org", "10.1.0.0/16:22"]);
    for host in ["db.example", "a.example.org", "10.1.2.3"] {
        assert!(network.check_host(&host.parse().unwrap()).is_ok(), "{host}");
    }
    for host in ["a.db.example", "example.org", "10.2.0.0"] {
        let denial = network.check_host(&host.parse().unwrap()).unwrap_err();
        assert!(denial.remedy.contains(&format!("`allow = [{host:?}]`")), "{denial}");
        assert_eq!(network.refuse_direct(Some(host)), denial);
    }
}

#[test]
fn the_allowed_ranges_hold_just_the_addresses_that_pass() {
    let network = network(&["*", "10.1.0.0/16", "db.example", "fd00::/8"]);
    let ranges = network.allowed_ipv4_ranges();
    let edges = ranges.iter().flat_map(|it| [it.network(), it.broadcast()]).map(u32::from);
    let beside_edges = edges.flat_map(|it| [it.wrapping_sub(1), it, it.wrapping_add(1)]);
    let samples = beside_edges.chain((0..=u32::MAX).step_by(1 << 20)).chain([0xa83f_8110]);
    for address in samples.map(std::net::Ipv4Addr::from_bits) {
        let passes = network.check(&to(&address.to_string())).is_ok();
        assert_eq!(ranges.iter().any(|it| it.contains(&address)), passes, "{address}");
    }
}
