//! Follows `extends`, and merges the files of the chain into one [`Policy`].

use std::path::{Path, PathBuf};

use toml::Spanned;

use crate::{
    Author, Guarantee, Origin, Places, Policy, PolicyError, Rule, RuleKind,
    document::{Accept, Document, Expectation, Filesystem, TOOLS},
    network::Endpoint,
    paths::Resolver,
    places::{Anchorer, Roots, refuse_outsize_glob},
    provenance::{Acceptance, TestCase, Written},
    resolve,
    shortage::unless_short,
    source::{Reader, Source},
    text,
};

const MAX_CHAIN: usize = 16;

impl Policy {
    /// Loads a shipped policy by `name`, or the file `name` relative to `folder`.
    pub fn load(name: &str, folder: &Path, places: &Places) -> Result<Self, PolicyError> {
        Self::load_with(name, folder, places, &text::read)
    }

    /// [`Policy::load`], with the text of each of the user's files from `read`.
    #[doc(hidden)]
    pub fn load_with(
        name: &str,
        folder: &Path,
        places: &Places,
        read: Reader,
    ) -> Result<Self, PolicyError> {
        let chain = read_chain(name, folder, &places.home, read)?;
        let mut anchorer = Anchorer { places, resolver: Resolver::default() };
        let mut policy = Self {
            name: chain[0].0.path.as_ref().map_or(name.to_owned(), |_| chain[0].0.name.clone()),
            is_shipped: chain[0].0.path.is_none(),
            workspace: anchorer.resolver.trace(&places.workspace).0,
            home: anchorer.resolver.trace(&places.home).0,
            ..Self::default()
        };
        for folder in [&policy.workspace, &policy.home] {
            if folder.to_str().is_none() {
                let origin = Origin::whole(policy.name.clone());
                return Err(origin.error(format!("the name {folder:?} is not UTF-8"), "rename it"));
            }
        }
        policy.add_blocklist(&mut anchorer)?;
        let mut files: Vec<_> =
            chain.iter().filter_map(|(source, _)| source.path.clone()).collect();
        for (below, (source, document)) in chain.into_iter().rev().enumerate() {
            policy.merge(document, &source, below + 1, &mut anchorer)?;
        }
        policy.follow_toolchains(&mut anchorer);
        policy.bind_to_floors(&mut anchorer)?;
        files.extend(policy.floor.files.iter().map(PathBuf::from));
        policy.network.finish(policy.place_to_edit());
        unless_short(|| {
            policy.account_for_git(&mut anchorer);
            policy.guard_own_files(&files, &mut anchorer);
            policy.put_the_floor_last();
            policy.account_for_case();
        })
        .map_err(|error| {
            let problem = format!("cannot look for the paths to protect: {error}");
            Origin::whole(policy.name.clone()).error(problem, "raise the limit, or close a session")
        })?;
        policy.distrust_planted_links()?;
        policy.check_routes_against_the_floor()?;
        Ok(policy)
    }

    pub(crate) fn merge(
        &mut self,
        document: Document,
        source: &Source,
        layer: usize,
        anchorer: &mut Anchorer,
    ) -> Result<(), PolicyError> {
        self.record_for_review(&document, source)?;
        self.merge_filesystem(document.filesystem, source, layer, anchorer)?;
        for name in &document.env.pass {
            refuse_outsize_glob(name.get_ref(), &source.origin(name.span()))?;
        }
        self.environment.merge(document.env, source)?;
        self.network.merge(document.network, source)?;
        self.merge_credentials(document.credential, source, anchorer)?;
        if let Some(fixed) = document.sandbox.fixed {
            self.fixed = fixed.get_ref().then(|| source.origin(fixed.span()));
        }
        self.limits.merge(document.limits, source)?;
        if let Some(names) = document.sandbox.optional {
            let parse = |name| parse_guarantee(name, source);
            self.optional = names.get_ref().iter().map(parse).collect::<Result<_, _>>()?;
        }
        for tool in document.tools.deny {
            let origin = source.origin(tool.span());
            if !TOOLS.contains(&tool.get_ref().as_str()) {
                let problem = format!("there is no tool {:?}", tool.get_ref());
                return Err(origin.error(problem, format!("name one of: {}", TOOLS.join(", "))));
            }
            self.denied_tools.push((tool.into_inner(), origin));
        }
        Ok(())
    }

    fn record_for_review(
        &mut self,
        document: &Document,
        source: &Source,
    ) -> Result<(), PolicyError> {
        let record = &mut self.provenance;
        record.files.push(source.file());
        record.passed.extend(document.env.pass.iter().map(|name| source.written(name)));
        let set = document.env.set.iter();
        record.set.extend(
            set.map(|(name, value)| Written { text: name.clone(), ..source.written(value) }),
        );
        let origin = |span: Option<_>| span.map(|span| source.origin(span));
        record.optional = origin(document.sandbox.optional.as_ref().map(Spanned::span))
            .or(record.optional.take());
        for test in &document.test {
            let case = test.get_ref();
            let (access, target) = match (&case.read, &case.write, &case.connect) {
                (Some(target), None, None) => ("read", target),
                (None, Some(target), None) => ("write", target),
                (None, None, Some(target)) => ("connect", target),
                _ => {
                    let remedy = "give exactly one of `read`, `write` and `connect`";
                    return Err(source
                        .origin(test.span())
                        .error("a test tries one access", remedy));
                }
            };
            let expects_allow = matches!(case.expect, Expectation::Allow);
            let case = TestCase { access, target: source.written(target), expects_allow };
            validate_case(&case)?;
            record.tests.push(case);
        }
        for Accept { finding, rule, hosts, reason } in &document.accept {
            if reason.get_ref().trim().is_empty() {
                let remedy = "say why the risk is acceptable";
                return Err(source.origin(reason.span()).error("the `reason` is empty", remedy));
            }
            let (rule, hosts, reason) = (rule.clone(), hosts.clone(), reason.get_ref().clone());
            record.accepted.push(Acceptance {
                finding: source.written(finding),
                rule,
                hosts,
                reason,
            });
        }
        Ok(())
    }

    pub(crate) fn merge_filesystem(
        &mut self,
        lists: Filesystem,
        source: &Source,
        layer: usize,
        anchorer: &mut Anchorer,
    ) -> Result<(), PolicyError> {
        let author = source.author();
        self.merge_reveal(lists.reveal, source)?;
        for (kind, entries) in [
            (RuleKind::Read, lists.read),
            (RuleKind::Write, lists.write),
            (RuleKind::Cache, lists.cache),
            (RuleKind::Protect, lists.protect),
            (RuleKind::Deny, lists.deny),
            (RuleKind::Except, lists.except),
            (RuleKind::Unprotect, lists.unprotect),
        ] {
            for entry in entries {
                let origin = source.origin(entry.span());
                let text = entry.into_inner();
                let (pattern, links) = anchorer.entry(kind, &text, &origin)?;
                let rule =
                    Rule { kind, text, origin, author, links, layer, pattern, by_name: false };
                if kind.is_grant() && rule.path().starts_with("/proc") {
                    let problem = format!("{:?} cannot be granted", rule.text);
                    return Err(rule.origin.error(problem, "a sandbox has a /proc of its own"));
                }
                match kind {
                    RuleKind::Read | RuleKind::Write | RuleKind::Cache => self.grants.push(rule),
                    RuleKind::Protect => self.protects.push(rule),
                    RuleKind::Deny => self.denies.push(rule),
                    RuleKind::Except | RuleKind::Unprotect => self.lifts.push(rule),
                }
            }
        }
        Ok(())
    }

    /// A link that a repository or an earlier session could have made must not widen a rule.
    fn distrust_planted_links(&mut self) -> Result<(), PolicyError> {
        let writable = self.grants.iter().filter(|grant| grant.kind == RuleKind::Write);
        let mut untrusted: Vec<PathBuf> = writable.map(|grant| grant.path().to_owned()).collect();
        untrusted.push(self.workspace.clone());
        let planted = |rule: &Rule| {
            let is_untrusted =
                |path: &Path| untrusted.iter().any(|folder| path.starts_with(folder));
            rule.links.iter().find(|link| is_untrusted(&link.path)).map(|link| link.path.clone())
        };
        for lift in self.lifts.iter_mut().filter(|lift| planted(lift).is_some()) {
            lift.pattern.bases.pop();
        }
        self.grants.retain(|grant| !grant.is_system_grant() || planted(grant).is_none());
        // The workspace itself was named by the user, link or not.
        for grant in self.grants.iter().filter(|grant| grant.author == Author::User) {
            if let Some(link) = planted(grant) {
                return Err(grant.origin.error(
                    format!(
                        "{:?} leads through the link {link:?}, which an agent can change",
                        grant.text
                    ),
                    format!("grant {:?} itself, if that is what you mean", grant.path()),
                ));
            }
        }
        Ok(())
    }
}

pub(crate) fn parse_guarantee(
    name: &Spanned<String>,
    source: &Source,
) -> Result<Guarantee, PolicyError> {
    name.get_ref().parse().map_err(|known| {
        let problem = format!("there is no guarantee {:?}", name.get_ref());
        source.origin(name.span()).error(problem, format!("name one of: {known}"))
    })
}

/// Refuses a target that names nothing. It does not look at the disk.
fn validate_case(case: &TestCase) -> Result<(), PolicyError> {
    let (root, Written { text, origin, .. }) = (Path::new("/"), &case.target);
    let roots = Roots { workspace: root, home: root, relative: root };
    match case.access {
        "connect" => parse_endpoint(text, origin).map(drop),
        _ => roots.split("the target", text, origin).map(drop),
    }
}

/// The target of a `connect` case. Without a port, it is that of HTTPS.
pub fn parse_endpoint(text: &str, origin: &Origin) -> Result<Endpoint, PolicyError> {
    Endpoint::parse(text, 443).map_err(|_| {
        let remedy = "write a host and port, such as \"example.com:443\"";
        origin.error(format!("{text:?} is not a host"), remedy)
    })
}

/// The named policy first, then what it extends.
fn read_chain(
    name: &str,
    folder: &Path,
    home: &Path,
    read: Reader,
) -> Result<Vec<(Source, Document)>, PolicyError> {
    let find = |name: &str, folder: &Path, asker: &Origin| match name.strip_prefix("~/") {
        Some(rest) => Source::find(&format!("./{rest}"), home, asker, read),
        None => Source::find(name, folder, asker, read),
    };
    let mut chain: Vec<(Source, Document)> = Vec::new();
    let mut source = find(name, folder, &Origin::whole(name.to_owned()))?;
    loop {
        let document: Document = source.parse()?;
        let Some(parent) = document.extends.clone() else {
            chain.push((source, document));
            return Ok(chain);
        };
        let asker = source.origin(parent.span());
        let beside = source.path.as_deref().and_then(Path::parent).unwrap_or(folder);
        let next = find(parent.get_ref(), beside, &asker)?;
        chain.push((source, document));
        let real = |source: &Source| source.path.as_deref().map(resolve);
        if next.path.is_some() && chain.iter().any(|(seen, _)| real(seen) == real(&next)) {
            let problem = format!("`extends` leads back to {}", next.name);
            return Err(
                asker.error(problem, "end the chain at a shipped policy, such as \"workspace\"")
            );
        }
        if chain.len() == MAX_CHAIN {
            let problem = format!("`extends` goes deeper than {MAX_CHAIN} files");
            return Err(asker.error(problem, "merge some of them"));
        }
        source = next;
    }
}
