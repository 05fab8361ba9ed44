//! The input is the path of a request to a credential route.
#![no_main]

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use toolpen_policy::Policy;

const BODY: &str = r#"[[credential]]
name = "example"
url = "https://api.example.com/v1"
secret = { env = "EXAMPLE_KEY" }
url_variable = "EXAMPLE_URL"
allow = ["GET /items/*"]"#;

static POLICY: LazyLock<Policy> = LazyLock::new(|| toolpen_fuzz::policy(BODY));

/// Where a careless server ends up, which decodes the path that many times before it resolves it.
fn resolved(path: &str, decodings: usize) -> Vec<String> {
    let decode = |text: String, _| percent_decode_str(&text).decode_utf8_lossy().into_owned();
    let mut segments = Vec::new();
    for segment in (0..decodings).fold(path.to_owned(), decode).split(['/', '\\']) {
        match segment.split(';').next().unwrap_or_default().trim_end() {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name.to_owned()),
        }
    }
    segments
}

libfuzzer_sys::fuzz_target!(|path: &str| {
    let credential = &POLICY.network().credentials()[0];
    let Ok(sent) = credential.check("GET", path) else { return };
    assert_eq!(credential.check("GET", &sent).ok().as_ref(), Some(&sent));
    for decodings in 1..=2 {
        let segments = resolved(&sent, decodings);
        assert!(segments.len() > 2 && segments[..2] == ["v1", "items"], "{sent}: {segments:?}");
    }
});
