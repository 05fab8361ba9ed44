use std::fs;

use crate::{Access, Places, Policy, PolicyError, Target};

const NAMED: &str = "[[credential]]\nname = \"model\"\n";
const URL: &str = "url = \"https://api.example.com/v1\"\n";
const SECRET: &str = "secret = { env = \"KEY\" }\n";

/// Each text extends the one before it.
fn load(texts: &[&str]) -> Result<Policy, PolicyError> {
    let scratch = tempfile::tempdir().unwrap();
    let mut parent = "workspace".to_owned();
    for (number, text) in texts.iter().enumerate() {
        let whole = format!("version = 1\nextends = {parent:?}\n{text}");
        parent = format!("{number}.toml");
        fs::write(scratch.path().join(&parent), whole).unwrap();
    }
    Policy::load(&parent, scratch.path(), &Places::new("/srv/shop", "/home/dev"))
}

fn judge(more: &str, request: &str) -> Option<String> {
    let policy = load(&[&[NAMED, URL, SECRET, more].concat()]).unwrap();
    let (method, path) = request.split_once(' ').unwrap();
    policy.network().credentials()[0].check(method, path).ok()
}

#[test]
fn a_request_is_judged_as_it_is_sent_after_normalising() {
    let allow = r#"allow = ["POST /chat/*", "get /models", "* /jobs/*/log"]"#;
    for (request, sent) in [
        ("POST /v1/chat/a/b", Some("/v1/chat/a/b")),
        ("GET /v1//models/", Some("/v1/models/")),
        ("GET /v1/chat/../models", Some("/v1/models")),
        ("GET /v1/%6dodels", Some("/v1/%6dodels")),
        ("POST /v1/chat/100%25", Some("/v1/chat/100%25")),
        ("POST /v1/chat/a%2Fb", Some("/v1/chat/a%2Fb")),
        ("PUT /v1/jobs/7/log", Some("/v1/jobs/7/log")),
        ("POST /v1/chat", None),
        ("POST /v1/chatter/a", None),
        ("GET /v1/chat/a", None),
        ("GET /v1/models/a", None),
        ("GET /v1/Models", None),
        ("get /v1/models", None),
        ("POST /v1/chat/../files", None),
        ("POST /v1/chat/%2e%2E/files", None),
        ("POST /v1/chat/..%2ffiles", None),
        ("POST /v1/chat/..%5cfiles", None),
        ("POST /v1/chat\\..\\files", None),
        ("POST /v1/chat/..;/files", None),
        ("POST /v1/chat/%252e%252e/files", None),
        ("POST /v1/chat/..%253b/files", None),
        ("POST /v1/chat/..%2520/files", None),
        ("POST /v1/chat/%c0%ae%c0%ae/files", None),
        ("POST /v1/chat/a%00", None),
        ("POST /v1/chat%2Fa", None),
        ("PUT /v1/jobs/7%2Fkeys/log", None),
        ("PUT /v1/jobs/7%3F/log", None),
        ("PUT /v1/jobs/;/log", None),
        ("TRACE /v1/jobs/7/log", None),
    ] {
        assert_eq!(judge(allow, request).as_deref(), sent, "{request}");
    }
}

#[test]
fn without_rules_all_below_the_url_passes_and_with_an_empty_list_nothing() {
    for request in ["DELETE /v1", "GET /v1/", "PATCH /v1/a/b"] {
        assert!(judge("", request).is_some() && judge("allow = []", request).is_none());
    }
    for request in ["GET /", "GET /v10", "GET /v1/../admin", "GET /v1%2fa", "OPTIONS *"] {
        assert_eq!(judge("", request), None, "{request}");
    }
}

#[test]
fn a_faulty_credential_is_an_error_that_does_not_repeat_it() {
    for (lines, said) in [
        ([URL, "secret = \"made-up\""], "where the secret is"),
        ([URL, "secret = { env = \"sk-made-up\" }"], "where the secret is"),
        ([URL, "secret = { env = \"A\", file = \"made-up\" }"], "where the secret is"),
        ([SECRET, "url = \"http://example.com/made-up\""], "in the clear"),
        ([SECRET, "url = \"http://[2002:7f00:1::]/\""], "in the clear"),
        ([SECRET, "url = \"https://me:made-up@example.com\""], "has a login"),
        ([SECRET, "url = \"https://example.com/?key=made-up\""], "has a login"),
        ([SECRET, "url = \"https://example.com/*\""], "no plain path"),
        ([SECRET, "url = \"example.com\""], "not a whole URL"),
    ]
    .map(|(lines, said)| (lines.concat(), said))
    .into_iter()
    .chain(
        [
            ("header = \"X-Key: made-up\"", "cannot carry"),
            ("header = \"Host: {}\"", "cannot carry"),
            ("header = \"A: {}\\r\\nB: c\"", "cannot carry"),
            ("allow = [\"/models\"]", "no method"),
            ("allow = [\"GET models\"]", "no plain path"),
            ("allow = [\"GET /a?b=c\"]", "no plain path"),
            ("allow = [\"GET /a*\"]", "whole segment"),
            ("url_variable = \"PATH\"", "cannot use this variable"),
            ("url_variable = \"A\"\ntoken_variable = \"A\"", "two values"),
            (&[NAMED, URL, SECRET].concat(), "two credentials"),
        ]
        .map(|(line, said)| ([URL, SECRET, line].concat(), said)),
    ) {
        let error = load(&[&format!("{NAMED}{lines}")]).unwrap_err().to_string();
        assert!(error.contains(said) && !error.contains("made-up"), "{lines}: {error}");
    }
}

#[test]
fn a_child_replaces_a_credential_and_no_rule_uncovers_either_secret() {
    let parent = [NAMED, URL, SECRET, "[sandbox]\nfixed = true"].concat();
    let open = "[env]\npass = [\"*\"]\n[filesystem]\nread = [\"~\"]\nexcept = [\"~/key\"]\n";
    let child = [open, NAMED, "url = \"http://localhost:81\"\nsecret.file = \"~/key\""].concat();
    let policy = load(&[&parent, &child]).unwrap();
    let [credential] = policy.network().credentials() else { panic!("there is not just one") };
    assert_eq!(credential.url(), "http://localhost:81/");
    assert_eq!(policy.fixed().unwrap().line, 8);
    let may_read =
        |path: &str| policy.decide(Access::Read, Target::file(path.as_ref())).is_allowed();
    assert!(may_read("/home/dev/other") && !may_read("/home/dev/key"));
    let host = [("KEY", "made-up-key\n"), ("COPY", "a:made-up-key"), ("OTHER", "made-up")];
    let inside = policy.environment(host.map(|(name, value)| (name.into(), value.into())));
    assert_eq!(Vec::from_iter(inside.into_iter().map(|it| it.0)), ["HOME", "OTHER", "PATH"]);
}
