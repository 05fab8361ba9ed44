//! Merges each file's `[[credential]]`, and hides the secrets from commands.
//!
//! No error repeats a `url`, `secret` or `header`, into which someone may have pasted the secret.

use toml::Spanned;
use url::{Position, Url};

use super::{Credential, NEVER, RequestRule, SecretSource, path};
use crate::{
    Author, Policy, PolicyError, Rule, RuleKind, TOKEN_VARIABLE,
    document::{self, Secret},
    network::{Endpoint, Host},
    places::{Anchorer, Roots},
    source::Source,
};

/// Each costs a socket for as long as the session lasts.
const MAX_CREDENTIALS: usize = 32;
const DEFAULT_HEADER: (&str, &str) = ("Authorization", "Bearer {}");
const FRAMING_HEADERS: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];

impl Policy {
    pub(crate) fn merge_credentials(
        &mut self,
        entries: Vec<document::Credential>,
        source: &Source,
        anchorer: &mut Anchorer,
    ) -> Result<(), PolicyError> {
        let replaced = |old: &Credential| entries.iter().any(|it| *it.name.get_ref() == old.name);
        self.network.credentials.retain(|inherited| !replaced(inherited));
        for entry in &entries {
            let credential = parse(entry, source, anchorer)?;
            self.refuse_clash(&credential)?;
            // This outlasts a replacement, since what the parent named is still a secret.
            match &credential.secret {
                SecretSource::Env(name) => self.environment.withheld.push(name.clone()),
                SecretSource::File(file) => {
                    let (pattern, links) = anchorer.pattern(file, "", Vec::new());
                    self.denies.push(Rule {
                        kind: RuleKind::Deny,
                        text: file.display().to_string(),
                        origin: source.origin(entry.secret.span()),
                        author: Author::Toolpen,
                        links,
                        layer: usize::MAX,
                        pattern,
                        by_name: false,
                    });
                }
            }
            self.network.credentials.push(credential);
        }
        Ok(())
    }

    fn refuse_clash(&self, new: &Credential) -> Result<(), PolicyError> {
        let variables = |it: &Credential| [it.url_variable.clone(), it.token_variable.clone()];
        let others = &self.network.credentials;
        let mut taken = Vec::from_iter(others.iter().flat_map(variables).flatten());
        for name in variables(new).into_iter().flatten() {
            if taken.contains(&name) {
                let problem = format!("the variable {name} is given two values by credentials");
                return Err(new.origin.error(problem, "choose another name for one"));
            }
            taken.push(name);
        }
        if others.iter().any(|it| it.name == new.name) {
            let problem = format!("this file has two credentials named {:?}", new.name);
            return Err(new.origin.error(problem, "rename one"));
        } else if others.len() == MAX_CREDENTIALS {
            let problem = format!("a policy may have {MAX_CREDENTIALS} credentials");
            return Err(new.origin.error(problem, "remove some"));
        }
        Ok(())
    }
}

fn parse(
    entry: &document::Credential,
    source: &Source,
    anchorer: &Anchorer,
) -> Result<Credential, PolicyError> {
    let (name, origin) = (entry.name.get_ref().clone(), source.origin(entry.name.span()));
    if !is_word(&name, "-_.") {
        let remedy = "use up to 64 letters, digits, dots and dashes";
        return Err(origin.error("the credential's `name` is not a plain word", remedy));
    }
    let (url, Endpoint { host, port }) = read(source, &entry.url, parse_url)?;
    let header = entry.header.as_ref().map(|it| read(source, it, parse_header)).transpose()?;
    let (header_name, header_value) = header.unwrap_or(DEFAULT_HEADER);
    let variable = |name: &Option<_>| name.as_ref().map(|it| read(source, it, parse_variable));
    let rules = |list: &Vec<_>| list.iter().map(|it| read(source, it, parse_rule)).collect();
    Ok(Credential {
        name,
        site: url[..Position::BeforePath].to_owned(),
        path: url.path().to_owned(),
        secret: parse_secret(&entry.secret, source, anchorer)?,
        header_name: header_name.to_owned(),
        header_value: header_value.to_owned(),
        allow: entry.allow.as_ref().map(rules).transpose()?,
        url_variable: variable(&entry.url_variable).transpose()?,
        token_variable: variable(&entry.token_variable).transpose()?,
        origin,
        author: source.author(),
        host,
        port,
    })
}

/// A problem, and its remedy.
type Fault = (&'static str, &'static str);

fn read<'t, T>(
    source: &Source,
    word: &'t Spanned<String>,
    parse: impl Fn(&'t str) -> Result<T, Fault>,
) -> Result<T, PolicyError> {
    let refuse = |(problem, remedy): Fault| source.origin(word.span()).error(problem, remedy);
    parse(word.get_ref()).map_err(refuse)
}

fn parse_url(text: &str) -> Result<(Url, Endpoint), Fault> {
    let unreadable =
        ("the `url` is not a whole URL", "write one such as \"https://example.com/v1\"");
    let url = Url::parse(text).map_err(|_| unreadable)?;
    let host = url.host_str().and_then(|it| it.parse().ok()).ok_or(unreadable)?;
    let port = url.port_or_known_default().filter(|port| *port != 0).ok_or(unreadable)?;
    let to = Endpoint { host, port };
    let has_login = !url.username().is_empty() || url.password().is_some();
    if has_login || url.query().is_some() || url.fragment().is_some() {
        Err(("the `url` has a login, a query or a fragment", "give the secret in `secret`"))
    } else if url.path().contains('*') || path::normalize(url.path()).as_deref() != Some(url.path())
    {
        Err(("the `url` has no plain path", "end it before any `*`, and put patterns in `allow`"))
    } else if url.scheme() == "https" || (url.scheme() == "http" && is_this_machine(&to)) {
        Ok((url, to))
    } else {
        Err(("the `url` would carry the secret in the clear", "use https://, or http://localhost"))
    }
}

/// Not every address of the loopback class stays here: a 6to4 one that spells 127.0.0.1 is routed.
fn is_this_machine(to: &Endpoint) -> bool {
    match to.host {
        Host::Address(address) => address.is_loopback(),
        ref name => name.is_loopback(),
    }
}

fn parse_header(text: &str) -> Result<(&str, &str), Fault> {
    let (name, value) = text.split_once(':').unwrap_or_default();
    let is_sound = is_word(name, "-_")
        && !FRAMING_HEADERS.contains(&name.to_ascii_lowercase().as_str())
        && value.matches("{}").count() == 1
        && value.bytes().all(|it| it == b' ' || it.is_ascii_graphic());
    let remedy = "write one such as \"X-Api-Key: {}\", where {} stands for the secret";
    is_sound.then_some((name, value.trim())).ok_or(("the `header` cannot carry a secret", remedy))
}

fn parse_variable(name: &str) -> Result<String, Fault> {
    let is_free = is_word(name, "_") && !["HOME", "PATH", TOKEN_VARIABLE].contains(&name);
    let fault = ("a credential cannot use this variable", "write a name such as \"EXAMPLE_KEY\"");
    is_free.then(|| name.to_owned()).ok_or(fault)
}

fn parse_rule(text: &str) -> Result<RequestRule, Fault> {
    let (method, path) = text.trim().split_once(' ').unwrap_or_default();
    let (method, path) = (method.to_ascii_uppercase(), path.trim_start());
    let is_method = !method.is_empty() && method.bytes().all(|it| it.is_ascii_uppercase());
    let is_dots = |segment: &str| matches!(segment, "." | "..");
    if !(is_method || method == "*") || NEVER.contains(&method.as_str()) {
        Err(("the rule has no method that a route passes", "write one such as \"GET /models\""))
    } else if path.contains(' ') || path.split('/').any(is_dots) || path::normalize(path).is_none()
    {
        Err(("the rule has no plain path", "start it with /, and leave out any query"))
    } else if path.split('/').any(|segment| segment != "*" && segment.contains('*')) {
        Err(("a `*` stands for a whole segment", "write \"/files/*\" for all that is below /files"))
    } else {
        Ok(RequestRule { method, path: path.to_owned() })
    }
}

fn parse_secret(
    secret: &Spanned<Secret>,
    source: &Source,
    anchorer: &Anchorer,
) -> Result<SecretSource, PolicyError> {
    let origin = source.origin(secret.span());
    match secret.get_ref() {
        Secret::Env { env } if parse_variable(env).is_ok() => Ok(SecretSource::Env(env.clone())),
        Secret::File { file } => {
            let (workspace, home) = (&anchorer.places.workspace, &anchorer.places.home);
            let roots = Roots { workspace, home, relative: workspace };
            let (root, rest) = roots.split("the secret's file", file, &origin)?;
            Ok(SecretSource::File(root.join(rest.trim_start_matches('/'))))
        }
        _ => Err(origin.error(
            "`secret` must say where the secret is",
            "write { env = \"NAME\" } or { file = \"~/PATH\" }, and never the secret itself",
        )),
    }
}

fn is_word(text: &str, marks: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
}
