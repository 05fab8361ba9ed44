//! The rules that stand under every policy: the blocklist, and the guard on toolpen's own files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::{
    Author, Link, Origin, Policy, PolicyError, Rule, RuleKind,
    document::List,
    pattern::{Pattern, Segment, split_glob},
    places::Anchorer,
    shortage,
    source::Source,
};

const BLOCKLIST: &str = include_str!("../policies/blocklist.toml");

#[derive(Deserialize)]
struct Blocklist {
    paths: List,
    names: List,
    workspace_names: List,
    templates: Vec<String>,
    profile: List,
}

impl Policy {
    pub(crate) fn add_blocklist(&mut self, anchorer: &mut Anchorer) -> Result<(), PolicyError> {
        let source = Source::new("blocklist.toml".to_owned(), None, BLOCKLIST.to_owned());
        self.provenance.files.push(source.file());
        let list: Blocklist = source.parse()?;
        self.templates = list.templates.iter().map(|name| Segment::new(name)).collect();
        let mut add = |text, origin, (pattern, links): (Pattern, Vec<Link>), by_name| {
            let pattern = Pattern { any_case: true, ..pattern };
            let (kind, author) = (RuleKind::Deny, Author::Blocklist);
            self.denies.push(Rule {
                kind,
                text,
                origin,
                author,
                links,
                layer: 0,
                pattern,
                by_name,
            });
        };
        for entry in list.paths {
            let origin = source.origin(entry.span());
            let anchored = anchorer.entry(RuleKind::Deny, entry.get_ref(), &origin)?;
            add(entry.into_inner(), origin, anchored, false);
        }
        let in_workspace = list.workspace_names.iter().map(|entry| (&*self.workspace, entry));
        for (top, entry) in in_workspace.chain(list.names.iter().map(|it| (Path::new("/"), it))) {
            let anchored = anchorer.pattern(top, "", vec![Segment::new(entry.get_ref())]);
            add(format!("**/{}", entry.get_ref()), source.origin(entry.span()), anchored, true);
        }
        for home in &anchorer.places.profile_homes {
            for entry in &list.profile {
                let origin = source.origin(entry.span());
                for text in [entry.get_ref().clone(), format!("profiles/*/{}", entry.get_ref())] {
                    let (base, segments) =
                        split_glob(&text).map_err(|why| origin.error(why, "rebuild toolpen"))?;
                    let anchored = anchorer.pattern(home, &base, segments);
                    add(format!("{}/{text}", home.display()), origin.clone(), anchored, false);
                }
            }
        }
        Ok(())
    }

    /// Protects what would let an agent change the terms of its next session.
    pub(crate) fn guard_own_files(&mut self, policy_files: &[PathBuf], anchorer: &mut Anchorer) {
        let places = anchorer.places;
        let mut own: Vec<_> = policy_files.iter().map(|file| (file.clone(), "policy")).collect();
        own.extend(places.programs.iter().map(|program| (program.clone(), "binary")));
        for home in &places.profile_homes {
            let real = anchorer.resolver.trace(home).0;
            if self.workspace.starts_with(&real) {
                own.extend(around(&real, &self.workspace).map(|path| (path, "profile")));
            } else {
                own.push((home.clone(), "profile"));
            }
        }
        for (path, what) in own {
            let (pattern, links) = anchorer.pattern(&path, "", Vec::new());
            self.protects.push(Rule {
                kind: RuleKind::Protect,
                text: path.display().to_string(),
                origin: Origin::whole(format!("toolpen's own {what}")),
                author: Author::Toolpen,
                links,
                layer: usize::MAX,
                pattern,
                by_name: false,
            });
        }
    }
}

/// All that a profile home holds beside a workspace that is kept inside it.
fn around<'a>(home: &'a Path, workspace: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
    let folders = workspace.ancestors().skip(1).take_while(move |folder| folder.starts_with(home));
    let entries = folders
        .filter_map(|folder| fs::read_dir(folder).map_err(shortage::note).ok())
        .flatten()
        .flatten();
    let settings =
        ["config.yaml", "active_profile", "SOUL.md", "audit"].map(|name| home.join(name));
    entries
        .map(|entry| entry.path())
        .chain(settings)
        .filter(move |path| !workspace.starts_with(path))
}
