//! The input is a `deny` entry, a line feed, and a path under the workspace.
#![no_main]

use std::path::Path;

use globset::GlobBuilder;
use toolpen_fuzz::WORKSPACE;
use toolpen_policy::{Target, fuzzing::deny_rule, normalize};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (entry, path) = input.split_once('\n').unwrap_or((input, ""));
    let Some(rule) = deny_rule(entry, WORKSPACE.as_ref()) else { return };
    let path = normalize(&Path::new(WORKSPACE).join(path));
    if !path.is_absolute() {
        return;
    }
    let covers = |path| rule.covers(Target::file(path));
    if covers(&path) {
        assert!(rule.covers(Target::file(&path.join("inside"))));
        // A scan that goes only where a rule reaches must find every match.
        assert!(path.ancestors().all(|above| covers(above) || rule.reaches_into(above)));
    }

    // Whatever globset matches name by name is denied.
    let is_plain = |name: &str| !matches!(name, "" | "." | ".." | "**");
    let Ok(inside) = path.strip_prefix(WORKSPACE) else { return };
    if entry.split('/').all(is_plain) && !entry.starts_with(['~', '$']) {
        let mut names = inside.iter();
        let matches = |glob: &str| {
            let glob = GlobBuilder::new(glob).empty_alternates(true).build().ok();
            glob.zip(names.next()).is_some_and(|(it, name)| it.compile_matcher().is_match(name))
        };
        assert!(covers(&path) || !entry.split('/').all(matches));
    }
});
