use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;
use crate::testing::endpoint;

fn upstream(variables: &[(&str, &str)]) -> Upstream {
    Upstream::read(|name| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned()))
}

fn chosen(upstream: &Upstream, to: &str, kind: ConnectionKind) -> String {
    let proxy = upstream.proxy_for(&endpoint(to), kind);
    proxy.map_or("direct".to_owned(), |it| {
        it.as_ref().map_or_else(String::clone, |it| it.at.to_string())
    })
}

#[test]
fn the_first_variable_that_holds_anything_decides() {
    for (variables, tunnel, request) in [
        (&[("HTTPS_PROXY", ""), ("https_proxy", "a:1")][..], "a:1", "direct"),
        (&[("HTTP_PROXY", " "), ("http_proxy", "a:1\r")], "direct", "a:1"),
        (&[("HTTPS_PROXY", "a:1"), ("https_proxy", "b:2")], "a:1", "direct"),
        (&[("ALL_PROXY", ""), ("all_proxy", "a:1"), ("http_proxy", "b:2")], "a:1", "b:2"),
        (&[("all_proxy", "a:1"), ("NO_PROXY", ""), ("no_proxy", "*")], "direct", "direct"),
        (
            &[("REQUEST_METHOD", "GET"), ("HTTP_PROXY", "a:1"), ("HTTPS_PROXY", "b:2")],
            "b:2",
            "direct",
        ),
        (&[("REQUEST_METHOD", "GET"), ("http_proxy", "a:1")], "direct", "a:1"),
    ] {
        let found = [ConnectionKind::Tunnel, ConnectionKind::Request]
            .map(|kind| chosen(&upstream(variables), "example.com", kind));
        assert_eq!(found, [tunnel, request], "{variables:?}");
    }
}

#[test]
fn a_login_is_taken_as_people_write_it() {
    for (text, url, login) in [
        (r"http://CORP\me:pw@a:3128", "http://a:3128", r"CORP\me:pw"),
        ("http://CORP%5Cme:p%40w@a:3128/", "http://a:3128", r"CORP\me:p@w"),
        ("me@corp.example:p w#/?%^ü@a", "http://a:80", "me@corp.example:p w#/?%^ü"),
        ("me:x://y@a", "http://a:80", "me:x://y"),
        ("HTTP://token@[2001:db8::1]:8/path", "http://[2001:db8::1]:8", "token:"),
    ] {
        let proxy = ProxyUrl::parse(text).expect(text);
        assert_eq!(proxy.to_string(), url);
        assert_eq!(proxy.login.unwrap(), format!("Basic {}", BASE64_STANDARD.encode(login)));
    }
}

#[test]
fn a_value_that_cannot_be_read_is_an_error_that_does_not_repeat_it() {
    for text in
        ["http://me:made-up@", "http://a:port", "a:70000", "\"http://a:1\"", "a b", "http://"]
    {
        let upstream = upstream(&[("http_proxy", text), ("ALL_PROXY", "fine:1")]);
        let expected = "the unreadable value of http_proxy";
        assert_eq!(chosen(&upstream, "example.com", ConnectionKind::Request), expected, "{text}");
        assert_eq!(upstream.url().unwrap(), expected);
    }
}

#[test]
fn no_proxy_takes_the_forms_of_curl_and_go() {
    for (list, exempt, proxied) in [
        ("*.corp.example", "a.corp.example a.b.corp.example", "corp.example acorp.example"),
        (".corp.example", "corp.example a.corp.example", "acorp.example"),
        ("Corp.Example.", "corp.example a.corp.example:22", "acorp.example example"),
        ("corp.example:443", "corp.example a.corp.example", "corp.example:80"),
        ("*.corp.example:80", "a.corp.example:80", "a.corp.example"),
        ("a.example b.example, c.example,,", "a.example b.example c.example", "d.example"),
        ("10.1.0.0/16,192.0.2.1:22", "10.1.2.3 192.0.2.1:22", "10.2.0.0 192.0.2.1"),
        ("[fd00::1]:443,fd00::2,fd01::/16", "fd00::1 [fd00::2]:1 fd01::9", "[fd00::1]:80 fd02::"),
        ("bücher.example", "xn--bcher-kva.example", "bucher.example"),
        ("a.example,*", "b.example 192.0.2.1", ""),
        ("", "localhost 127.0.0.1", "a.example"),
    ] {
        let upstream = upstream(&[("https_proxy", "proxy:1"), ("no_proxy", list)]);
        assert_eq!(upstream.warning(), None, "{list}");
        for (hosts, expected) in [(exempt, "direct"), (proxied, "proxy:1")] {
            for to in hosts.split_whitespace() {
                assert_eq!(chosen(&upstream, to, ConnectionKind::Tunnel), expected, "{list} {to}");
            }
        }
    }
}

#[test]
fn an_exemption_in_no_known_form_is_named_and_the_others_hold() {
    let list = ("NO_PROXY", "10.*,a.example,192.168.,<local>");
    let with_proxy = upstream(&[("https_proxy", "proxy:1"), list]);
    assert!(with_proxy.warning().unwrap().contains(r#"["10.*", "192.168.", "<local>"]"#));
    assert_eq!(chosen(&with_proxy, "a.example", ConnectionKind::Tunnel), "direct");
    assert_eq!(upstream(&[list]).warning(), None);
}
