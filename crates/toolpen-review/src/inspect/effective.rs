//! The effective policy: every rule and setting of the chain, each with its place.

use std::fmt;

use serde::Serialize;

use toolpen_policy::{Author, Origin, Policy, Rule, floor::FloorSetting, network::Credential};

/// A policy with all that it extends. It holds no variable's value.
#[derive(Debug, Serialize)]
pub struct Effective {
    /// The shipped name, or the file.
    pub name: String,
    /// See [`Policy::hash`].
    pub hash: String,
    /// What `$WORKSPACE` stands for.
    pub workspace: String,
    /// The blocklist, then each parent before its child.
    pub files: Vec<String>,
    /// Grants, protects, denies, then lifts.
    pub rules: Vec<ShownRule>,
    /// All else, with one entry for each item of a list.
    pub settings: Vec<Setting>,
    /// Its denies and protects are among the rules.
    pub floor: Option<ShownFloor>,
}

/// The floor that binds a policy.
#[derive(Debug, Serialize)]
pub struct ShownFloor {
    /// The SHA-256 of its files.
    pub hash: String,
    /// The system's first.
    pub files: Vec<String>,
    /// Its ceilings.
    pub settings: Vec<FloorSetting>,
    /// What it has lowered.
    pub overrides: Vec<String>,
}

/// A filesystem rule.
#[derive(Debug, Serialize)]
pub struct ShownRule {
    /// Its key under `[filesystem]`.
    pub kind: &'static str,
    /// As written.
    pub text: String,
    /// See [`Rule::path`].
    pub path: String,
    /// `blocklist`, `shipped`, `user`, `toolpen` or `floor`.
    pub author: &'static str,
    /// Where it was written.
    pub file: String,
    /// 0 where no single line is meant.
    pub line: usize,
}

/// A value outside `[filesystem]`, or one of the blocklist's templates.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    /// The table and key, such as `network.mode`.
    pub name: &'static str,
    /// For `env.set`, the variable's name alone.
    pub value: String,
    /// Where it was written, or `default`.
    pub file: String,
    /// 0 where no single line is meant.
    pub line: usize,
}

impl From<&Rule> for ShownRule {
    fn from(rule: &Rule) -> Self {
        Self {
            kind: rule.kind.key(),
            text: rule.text.clone(),
            path: rule.path().display().to_string(),
            author: match rule.author {
                _ if rule.is_from_floor() => "floor",
                Author::Blocklist => "blocklist",
                Author::Shipped => "shipped",
                Author::User => "user",
                Author::Toolpen => "toolpen",
            },
            file: rule.origin.file.clone(),
            line: rule.origin.line,
        }
    }
}

/// Lists all that holds under `policy`.
pub fn show(policy: &Policy) -> Effective {
    let floor = policy.floor();
    Effective {
        name: policy.name().to_owned(),
        hash: policy.hash(),
        workspace: policy.workspace().display().to_string(),
        files: policy.provenance().files.iter().map(|file| file.name.clone()).collect(),
        rules: rules(policy).map(ShownRule::from).collect(),
        settings: settings(policy),
        floor: floor.hash.clone().map(|hash| ShownFloor {
            hash,
            files: floor.files.clone(),
            settings: floor.settings.clone(),
            overrides: floor.overrides.clone(),
        }),
    }
}

/// Lists only what the user's own files add to the shipped rules.
pub fn show_own(policy: &Policy) -> Effective {
    let files = policy.provenance().files.iter().filter(|file| file.path.is_some());
    let files: Vec<_> = files.map(|file| file.name.clone()).collect();
    let mut shown = show(policy);
    shown.rules.retain(|rule| files.contains(&rule.file));
    shown.settings.retain(|setting| files.contains(&setting.file));
    shown.floor.iter_mut().for_each(|floor| floor.settings.clear());
    Effective { files, ..shown }
}

/// Grants, protects, denies, then lifts.
pub(crate) fn rules(policy: &Policy) -> impl Iterator<Item = &Rule> {
    [policy.grants(), policy.protects(), policy.denies(), policy.lifts()].into_iter().flatten()
}

fn settings(policy: &Policy) -> Vec<Setting> {
    let (record, limits) = (policy.provenance(), policy.limits());
    let mut settings = Vec::new();
    let mut add = |name, value: &str, origin: Option<&Origin>| {
        let (file, line) = origin.map_or(("default", 0), |it| (it.file.as_str(), it.line));
        settings.push(Setting { name, value: value.to_owned(), file: file.to_owned(), line });
    };
    let blocklist = record.files.first().map(|file| Origin::whole(file.name.clone()));
    for template in policy.templates() {
        add("blocklist.templates", template.text(), blocklist.as_ref());
    }
    for key in &record.revealed {
        add("filesystem.reveal", &key.text, Some(&key.origin));
    }
    let network = policy.network();
    add("network.mode", &network.mode().to_string(), network.mode_origin());
    for rule in network.allowed() {
        add("network.allow", &rule.text, Some(&rule.origin));
    }
    for (name, ports) in
        [("network.host_ports", network.host_ports()), ("network.publish", network.published())]
    {
        ports.iter().for_each(|port| add(name, &port.number.to_string(), Some(&port.origin)));
    }
    for route in network.credentials() {
        let (name, origin) = (&route.name, Some(&route.origin));
        add("credential.secret", &format!("{name}: {}", route.secret).replace('"', ""), origin);
        for request in requests_of(route) {
            add("credential.allow", &format!("{name}: {request}"), origin);
        }
    }
    for name in &record.passed {
        add("env.pass", &name.text, Some(&name.origin));
    }
    // A child's value replaces its parent's.
    let set: std::collections::BTreeMap<_, _> =
        record.set.iter().map(|it| (&it.text, &it.origin)).collect();
    for (name, origin) in set {
        add("env.set", name, Some(origin));
    }
    for (tool, origin) in policy.denied_tools() {
        add("tools.deny", tool, Some(origin));
    }
    for (name, limit) in [("limits.memory", &limits.memory), ("limits.storage", &limits.storage)] {
        if let Some(limit) = limit {
            add(name, &size(limit.value), Some(&limit.origin));
        }
    }
    if let Some(limit) = &limits.processes {
        add("limits.processes", &limit.value.to_string(), Some(&limit.origin));
    }
    for guarantee in policy.optional_guarantees() {
        add("sandbox.optional", guarantee.name(), record.optional.as_ref());
    }
    if let Some(origin) = policy.fixed() {
        add("sandbox.fixed", "true", Some(origin));
    }
    settings
}

fn size(bytes: u64) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1_000_000_000, "GB"), (1_000_000, "MB")];
    let (unit, name) =
        units.into_iter().find(|(unit, _)| bytes.is_multiple_of(*unit)).unwrap_or((1, " bytes"));
    format!("{}{name}", bytes / unit)
}

impl ShownRule {
    pub(crate) fn list(&self) -> String {
        match self.author {
            "blocklist" => self.author.to_owned(),
            "floor" => format!("the floor's {}", self.kind),
            _ => self.kind.to_owned(),
        }
    }
}

impl fmt::Display for ShownRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {:?} ({})", self.list(), self.text, Origin::at(&self.file, self.line))
    }
}

impl fmt::Display for Effective {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "policy     {}\nfiles      {}", self.name, self.files.join(", "))?;
        write!(out, "workspace  {}\nsha256     {}", self.workspace, self.hash)?;
        if let Some(floor) = &self.floor {
            write!(out, "\nfloor      {}\nsha256     {}", floor.files.join(", "), floor.hash)?;
            floor.overrides.iter().try_for_each(|said| write!(out, "\nnote       {said}"))?;
        }
        let rules =
            self.rules.iter().map(|it| (it.list(), &it.text, Origin::at(&it.file, it.line)));
        let settings = (self.settings.iter())
            .map(|it| (it.name.to_owned(), &it.value, Origin::at(&it.file, it.line)));
        let ceilings = (self.floor.iter().flat_map(|floor| &floor.settings))
            .map(|it| (format!("the floor's {}", it.name), &it.value, it.origin.clone()));
        let mut groups: Vec<(String, Vec<String>)> = Vec::new();
        for (heading, text, place) in rules.chain(settings).chain(ceilings) {
            let row = format!("  {:<44} {place}", format!("{text:?}"));
            match groups.iter_mut().find(|(known, _)| *known == heading) {
                Some((_, rows)) => rows.push(row),
                None => groups.push((heading, vec![row])),
            }
        }
        groups
            .iter()
            .try_for_each(|(heading, rows)| write!(out, "\n\n{heading}\n{}", rows.join("\n")))
    }
}

/// The requests that `route` carries, each with its whole URL.
pub(super) fn requests_of(route: &Credential) -> Vec<String> {
    let url = route.url();
    let base = url.trim_end_matches('/');
    match &route.allow {
        Some(rules) => rules.iter().map(|it| format!("{} {base}{}", it.method, it.path)).collect(),
        None => vec![format!("any request below {url}")],
    }
}
