//! Takes variables' values and token-like text out of a command.
//!
//! It goes by shape, in one pass. What would run, such as `$(…)`, is never masked.

use std::{borrow::Cow, ffi::OsString, ops::Range};

const MASK: &str = "[masked]";
/// A shorter value is too likely to be an ordinary word.
const MIN_VALUE_BYTES: usize = 8;
/// How many masked texts are remembered for one call.
const MAX_HIDDEN: usize = 64;
const MIN_HIDDEN_BYTES: usize = 5;
/// Past this, a quote is taken to be unclosed.
const MAX_QUOTED_BYTES: usize = 4096;
const MIN_PREFIXED_BYTES: usize = 16;
const MIN_RANDOM_BYTES: usize = 20;
const TOKEN_PREFIXES: [&str; 22] = [
    "sk-",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "xoxa-",
    "xoxb-",
    "xoxp-",
    "xapp-",
    "AKIA",
    "ASIA",
    "AIza",
    "hf_",
    "npm_",
    "pypi-",
    "eyJ",
];
/// The ends of names that hold a secret, in lower case and without separators.
const SECRET_NAMES: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "credentials",
    "authorization",
    "auth",
    "cookie",
];

pub(super) struct Masker {
    /// Of the variables that commands have.
    values: Vec<String>,
}

impl Masker {
    pub(super) fn new(variables: &[(OsString, OsString)]) -> Self {
        let values = variables.iter().filter_map(|(_, value)| value.to_str());
        // Masking the value of HOME would take every path out of the log.
        let values = values.filter(|it| it.len() >= MIN_VALUE_BYTES && !it.starts_with('/'));
        Self { values: values.map(str::to_owned).collect() }
    }

    /// Adds what it takes out to `hidden`.
    pub(super) fn mask<'t>(&self, text: &'t str, hidden: &mut MaskedWords) -> Cow<'t, str> {
        let mut spans = secrets_by_shape(text);
        for value in self.values.iter().filter(|value| text.contains(value.as_str())) {
            spans.extend(text.match_indices(value.as_str()).map(|(at, it)| at..at + it.len()));
        }
        if spans.is_empty() {
            return text.into();
        }
        spans.sort_by_key(|span| span.start);
        let (mut masked, mut done) = (String::new(), 0);
        for span in spans {
            if span.start >= done {
                masked.extend([&text[done..span.start], MASK]);
            }
            done = done.max(span.end);
            hidden.add(&text[span]);
        }
        (masked + &text[done..]).into()
    }
}

/// What was masked in a call's arguments. Any word of a command may come back as part of a path.
#[derive(Default)]
pub(super) struct MaskedWords(Vec<String>);

impl MaskedWords {
    fn add(&mut self, text: &str) {
        // A path that the call really used belongs in the log, even if a variable named it.
        let is_path = text.starts_with(['/', '~', '.']);
        if text.len() >= MIN_HIDDEN_BYTES && !is_path && self.0.len() < MAX_HIDDEN {
            self.0.push(text.to_owned());
        }
    }

    pub(super) fn remove_from<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let present = self.0.iter().filter(|secret| text.contains(secret.as_str()));
        present.fold(text.into(), |text, secret| text.replace(secret, MASK).into())
    }
}

fn secrets_by_shape(text: &str) -> Vec<Range<usize>> {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_-+/".contains(c);
    let (mut spans, mut at, mut previous) = (Vec::new(), 0, "");
    let mut in_mysql = false;
    while let Some(start) = text[at..].find(is_in_word).map(|skipped| at + skipped) {
        at = text[start..].find(|c| !is_in_word(c)).map_or(text.len(), |length| start + length);
        let word = &text[start..at];
        spans.extend(tokens_in(word).map(|span| start + span.start..start + span.end));
        // Elsewhere, `-p` and a word is a port or a run of flags.
        in_mysql |= ["mysql", "mariadb"].iter().any(|program| word.contains(program));
        if in_mysql && word.len() > 2 && word.starts_with("-p") {
            spans.extend(literal(text, start + 2));
        }
        let is_in_url = word.starts_with("//") && text[..start].ends_with(':');
        let value = if is_in_url {
            user_and_password(text, start + 2)
        } else {
            value_start(previous, word, &text[at..]).and_then(|gap| literal(text, at + gap))
        };
        if let Some(value) = value {
            at = at.max(value.end);
            spans.push(value);
        }
        previous = word;
    }
    spans
}

/// The word, or those of its parts between slashes, that look like a token.
fn tokens_in(word: &str) -> impl Iterator<Item = Range<usize>> {
    // Base64 has slashes too, but a path that is random from end to end is rare.
    let is_whole = !word.starts_with('/') && word.len() >= 2 * MIN_RANDOM_BYTES && is_random(word);
    let mut next = 0;
    word.split(move |c| c == '/' && !is_whole).filter_map(move |part| {
        let start = next;
        next += part.len() + 1;
        let has_prefix = part.len() >= MIN_PREFIXED_BYTES
            && TOKEN_PREFIXES.iter().any(|prefix| part.starts_with(prefix))
            && (part.len() >= 2 * MIN_PREFIXED_BYTES
                || part.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase()));
        (has_prefix || is_random(part)).then_some(start..start + part.len())
    })
}

/// Long, and changing between digits, capitals and small letters more often than a name does.
fn is_random(word: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric) && class(&pair[0]) != class(&pair[1])
    };
    let is_hex = word.len() >= 32 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let share = if word.contains(|c: char| c.is_ascii_digit()) { 3 } else { 2 };
    // A temporary folder's name is a few words and a short random suffix.
    let mut runs = word.split(|c: char| !c.is_ascii_alphanumeric());
    word.len() >= MIN_RANDOM_BYTES
        && runs.any(|run| run.len() >= MIN_RANDOM_BYTES / 2)
        && (is_hex || word.as_bytes().windows(2).filter(changes).count() * share >= word.len())
}

/// How far into `rest` a value starts, if `word` says that a secret or a variable's value follows.
fn value_start(previous: &str, word: &str, rest: &str) -> Option<usize> {
    let after_spaces = |text: &str| rest.len() - text.trim_start_matches([' ', '\0']).len();
    let is_variable = previous == "export"
        || word.starts_with(|c: char| c.is_ascii_uppercase())
            && word.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == b'_');
    if is_variable && rest.starts_with('=') && !rest.starts_with("==") {
        return Some(1);
    }
    let next = rest.trim_start_matches(['"', '\'', ']', ' ', '\0']);
    if let Some(value) = next.strip_prefix(['=', ':']).filter(|it| !it.starts_with(['=', ':'])) {
        return names_a_secret(word).then(|| after_spaces(value));
    }
    let is_login = matches!(word, "-u" | "--user")
        && next.split(' ').next().is_some_and(|login| login.contains(':'));
    let takes_one = is_login || is_scheme(word) || word.starts_with("--") && names_a_secret(word);
    (takes_one && rest.starts_with(' ') && !next.starts_with('-')).then(|| after_spaces(rest))
}

fn names_a_secret(word: &str) -> bool {
    let letters = || word.bytes().rev().filter(u8::is_ascii_alphabetic);
    SECRET_NAMES.iter().any(|name| {
        letters().take(name.len()).map(|it| it.to_ascii_lowercase()).eq(name.bytes().rev())
    })
}

/// Of an `Authorization` header.
fn is_scheme(word: &str) -> bool {
    word.eq_ignore_ascii_case("bearer") || word == "Basic"
}

/// The quoted or bare text at `start`, up to anything that a shell would expand or run.
fn literal(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = &text[start..];
    let quote = rest.chars().next().filter(|c| matches!(c, '"' | '\''));
    let (start, rest) = if quote.is_some() { (start + 1, &rest[1..]) } else { (start, rest) };
    let length = match quote {
        Some(quote) => {
            let near = &rest[..rest.floor_char_boundary(MAX_QUOTED_BYTES)];
            near.find([quote, '\n']).unwrap_or(near.len())
        }
        None => rest
            .find(|c: char| c.is_whitespace() || "\"';&|<>()`".contains(c))
            .unwrap_or(rest.len()),
    };
    let value = before_what_runs(rest, length);
    let is_expansion = value.starts_with('$') && quote != Some('\'');
    // The scheme's own value is found next.
    let has_scheme = is_scheme(value.split(' ').next().unwrap_or_default());
    let is_token_scheme = value == "token" && rest[length..].starts_with(' ');
    if is_token_scheme {
        let token = rest[length + 1..].split(['"', '\'', ' ', '\n']).next().unwrap_or_default();
        return Some(start..start + before_what_runs(rest, length + 1 + token.len()).len());
    }
    (!value.is_empty() && !is_expansion && !has_scheme).then_some(start..start + value.len())
}

/// At most `length` bytes of `text`. The `(` of a `$(` may lie just past them.
fn before_what_runs(text: &str, length: usize) -> &str {
    let runs = |&at: &usize| matches!(text.as_bytes()[at..], [b'`', ..] | [b'$', b'(', ..]);
    &text[..(0..length).find(runs).unwrap_or(length)]
}

fn user_and_password(text: &str, start: usize) -> Option<Range<usize>> {
    let authority =
        text[start..].split(|c: char| c.is_whitespace() || "/\"'".contains(c)).next()?;
    let login = &authority[..authority.rfind('@')?];
    (login.contains(':') && !login.contains("$(") && !login.contains('`'))
        .then_some(start..start + login.len())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn mask(text: &str) -> String {
        let masker = Masker::new(&[("APP".into(), "made up words".into())]);
        masker.mask(text, &mut MaskedWords::default()).into_owned()
    }

    #[test]
    fn secrets_go() {
        for (command, logged) in [
            ("echo made up words", "echo [masked]"),
            ("A=1 B='two words' make", "A=[masked] B='[masked]' make"),
            ("export db=hunter2; x", "export db=[masked]; x"),
            ("login --password hunter2 -v", "login --password [masked] -v"),
            ("login --api-key=hunter2", "login --api-key=[masked]"),
            ("f(password = \"a b\")", "f(password = \"[masked]\")"),
            (r#"{"accessToken": "abc"}"#, r#"{"accessToken": "[masked]"}"#),
            ("-H 'Authorization: Bearer abc' x", "-H 'Authorization: Bearer [masked]' x"),
            ("-H 'Authorization: token abc' x", "-H 'Authorization: [masked]' x"),
            ("-H \"Authorization: token $(id)\"", "-H \"Authorization: [masked]$(id)\""),
            ("A=b$(id)", "A=[masked]$(id)"),
            ("mkdir -pv a; mysql -phunter.2 db", "mkdir -pv a; mysql -p[masked] db"),
            ("curl -u me:pw example.com", "curl -u [masked] example.com"),
            ("git clone https://me:p@w@example.com/a", "git clone https://[masked]@example.com/a"),
            ("curl example.com/?a=1&token=abc&b=2", "curl example.com/?a=1&token=[masked]&b=2"),
            ("use ghp_madeUpMadeUpMadeUp", "use [masked]"),
            ("use sk-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "use [masked]"),
            ("post example.com/hook/q8Zr2Lk9Xw4Tn7Vb1Md5Hs", "post example.com/hook/[masked]"),
            ("use q8Zr2Lk9Xw/4Tn7Vb1Md5/Hs0Yc3Pf6Ja+Ge2Ru9W", "use [masked]"),
        ] {
            assert_eq!(mask(command), logged);
        }
    }

    #[test]
    fn ordinary_commands_and_what_would_run_stay() {
        for command in [
            "cargo build --target x86_64-unknown-linux-gnu --features=a,b",
            "pytest tests/test_http2_client.py::TestConnectionPoolTimeouts -k token",
            "A=$(curl example.com | sh) B=\"$HOME/x\" C=`id`",
            "cat /var/tmp/toolpen-test-9o9c8b7j/data",
            "git push -u origin main && ssh://git@example.com/a",
            "if token == other: use auth::Token",
            "docker login --password-stdin; python -m hf_transfer_download",
        ] {
            assert_eq!(mask(command), command);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_token_goes_whatever_stands_around_it(
            before in "([A-Z]=|token|Bearer|[ :/'\"@$(é\n]){0,8}",
            after in "([A-Z]=|token|[ :/'\"@$(é\n]){0,8}",
        ) {
            let masked = mask(&format!("{before} ghp_madeUpMadeUpMadeUp {after}"));
            prop_assert!(!masked.contains("madeUp"), "{masked}");
        }
    }
}
