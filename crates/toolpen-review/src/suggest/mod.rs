//! The smallest additions to a policy that would have let a session's refused calls pass.
//!
//! The refusals are the agent's doing, so none may lead to a wildcard, to all of home, past the
//! blocklist, or into the host's own network.

mod logged;
mod network;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    path::{Path, PathBuf},
};

use serde::Serialize;

pub use self::{
    logged::{LoggedRefusal, Stage},
    network::NetworkAdditions,
};
use toolpen_policy::{Access, Author, Denial, Policy, Reason, RuleKind, Target, normalize};

/// What a person might add, and what is not suggested.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// The entries for each list under `[filesystem]`.
    pub filesystem: BTreeMap<&'static str, BTreeSet<String>>,
    /// The entries under `[network]`.
    pub network: NetworkAdditions,
    /// Each refusal that stays, with the reason.
    pub left_out: BTreeSet<String>,
    /// A whole policy file, which extends the one in use.
    pub toml: String,
}

/// What `policy` would need in order to allow `refusals`.
pub fn suggest(policy: &Policy, refusals: &[LoggedRefusal]) -> Suggestion {
    let (mut suggestion, mut wanted) = (Suggestion::default(), BTreeSet::new());
    for logged in refusals {
        let refusal = &logged.denial;
        let found = match refusal.access.as_str() {
            "connect" => suggestion.network.add(policy.network(), logged).map(|()| Vec::new()),
            _ => additions(policy, refusal).map_err(str::to_owned),
        };
        match found {
            Ok(entries) => wanted.extend(entries),
            Err(why) => {
                suggestion
                    .left_out
                    .insert(format!("{:?} of {:?}: {why}", refusal.access, refusal.target));
            }
        }
    }
    for (key, path) in &wanted {
        let is_wanted = |key, path: &Path| wanted.contains(&(key, path.to_owned()));
        let is_covered = path.ancestors().skip(1).any(|above| is_wanted(*key, above))
            || (*key == "read" && path.ancestors().any(|above| is_wanted("write", above)));
        if !is_covered {
            suggestion.filesystem.entry(key).or_default().insert(policy.spell(path));
        }
    }
    suggestion.toml = suggestion.render(policy);
    suggestion
}

fn additions(
    policy: &Policy,
    refusal: &Denial,
) -> Result<Vec<(&'static str, PathBuf)>, &'static str> {
    let access = match refusal.access.as_str() {
        "read" => Access::Read,
        "write" => Access::Write,
        "call" => return Err("take the tool out of the `[tools] deny` that names it"),
        _ => return Err("raise the limit, if the work needs more"),
    };
    let path = normalize(Path::new(&refusal.target));
    let is_special = |c: char| c.is_control() || "*?[{\\$".contains(c);
    if !path.is_absolute() || refusal.target.contains(is_special) || refusal.target.ends_with(' ') {
        return Err("a policy would not read this name as one plain path");
    }
    let target = if path.is_dir() { Target::folder(&path) } else { Target::file(&path) };
    let mut entries = Vec::new();
    if let Reason::Restricted(rule) = policy.decide(access, target).reason {
        let applies = |author| {
            let of_author = policy.restrictions().filter(move |rule| rule.author == author);
            of_author
                .filter(|rule| access == Access::Write || rule.kind == RuleKind::Deny)
                .any(|rule| rule.covers(target))
        };
        if applies(Author::Blocklist) {
            return Err("it is on the blocklist");
        } else if applies(Author::Toolpen) {
            return Err("it is one of toolpen's own files");
        } else if rule.kind == RuleKind::Protect {
            // A command cannot make a file in a folder that stays locked.
            let is_locked = |folder: &&Path| rule.covers(Target::folder(folder));
            let folder = path.parent().filter(|_| !path.exists()).filter(is_locked);
            entries.push(("unprotect", folder.unwrap_or(&path).to_owned()));
        } else if path.is_file() {
            entries.push(("except", path.clone()));
        } else {
            return Err("an `except` on what is not a file could lift the blocklist beneath it");
        }
    }
    if matches!(policy.permission(access, target), Reason::NotGranted) {
        // A write grant must exist.
        let granted =
            path.ancestors().find(|it| access == Access::Read || it.exists()).unwrap_or(&path);
        if policy.home().starts_with(granted) || granted.starts_with("/proc") {
            return Err("it would take a grant of all of home, or of /proc");
        }
        entries.push((if access == Access::Read { "read" } else { "write" }, granted.to_owned()));
    }
    Ok(entries)
}

impl Suggestion {
    fn render(&self, policy: &Policy) -> String {
        // A JSON string is also a TOML string.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let mut text = format!(
            "# An agent chose what it tried. Review each line before you use it.\nversion = 1\nextends = {}\n",
            quoted(policy.name())
        );
        if !self.filesystem.is_empty() {
            text.push_str("\n[filesystem]\n");
        }
        for (key, entries) in &self.filesystem {
            let entries: Vec<_> = entries.iter().map(|entry| quoted(entry)).collect();
            let _ = writeln!(text, "{key} = [{}]", entries.join(", "));
        }
        text.push_str(&self.network.render());
        for refusal in &self.left_out {
            let _ = write!(text, "\n# Not suggested: {refusal}.");
        }
        if self.left_out.is_empty() && !text.contains("\n[") {
            text.push_str(
                "\n# The log shows nothing to add. To learn which hosts a job needs, run it under\n\
                 # `mode = \"allowlist\"` with no `allow`: the proxy then logs each refusal.",
            );
        }
        text.trim_end().to_owned()
    }
}
