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
use toolpen_policy::{
    Access, Author, Denial, Policy, Reason, RuleKind, Target, normalize, resolve,
};

const BY_THE_FLOOR: &str = "the floor rules it out";

/// Paths as a policy writes them, by their key under `[filesystem]`.
pub type Entries = BTreeMap<&'static str, BTreeSet<String>>;

/// What a person might add, and what is not suggested.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// The entries for each list under `[filesystem]`.
    pub filesystem: Entries,
    /// The same for refusals that the user's own denies and protects made. The file has these as comments.
    pub commented_out: Entries,
    /// The entries under `[network]`.
    pub network: NetworkAdditions,
    /// Each refusal that stays, with the reason.
    pub left_out: BTreeSet<String>,
    /// A whole policy file, which extends the one in use.
    pub toml: String,
}

/// What `policy` would need in order to allow `refusals`, as a file to be saved in `folder`.
pub fn suggest(policy: &Policy, refusals: &[LoggedRefusal], folder: &Path) -> Suggestion {
    let mut suggestion = Suggestion::default();
    let (mut wanted, mut undoing) = (BTreeSet::new(), BTreeSet::new());
    for logged in refusals {
        let refusal = &logged.denial;
        let found = match refusal.access.as_str() {
            "connect" => {
                suggestion.network.add(policy.network(), logged).map(|()| Additions::default())
            }
            _ => additions(policy, refusal).map_err(str::to_owned),
        };
        match found {
            Ok(Additions { entries, undoes_own_rule: true }) => undoing.extend(entries),
            Ok(Additions { entries, .. }) => wanted.extend(entries),
            Err(why) => {
                suggestion
                    .left_out
                    .insert(format!("{:?} of {:?}: {why}", refusal.access, refusal.target));
            }
        }
    }
    suggestion.filesystem = smallest(policy, &wanted);
    suggestion.commented_out = smallest(policy, &undoing);
    suggestion.toml = suggestion.render(&parent_from(folder, policy));
    suggestion
}

/// Without the entries that another covers.
fn smallest(policy: &Policy, wanted: &BTreeSet<(&'static str, PathBuf)>) -> Entries {
    let mut entries = Entries::new();
    for (key, path) in wanted {
        let is_wanted = |key, path: &Path| wanted.contains(&(key, path.to_owned()));
        let is_covered = path.ancestors().skip(1).any(|above| is_wanted(*key, above))
            || (*key == "read" && path.ancestors().any(|above| is_wanted("write", above)));
        if !is_covered {
            entries.entry(key).or_default().insert(policy.spell(path));
        }
    }
    entries
}

/// The `extends` that names `policy` from `folder`. An absolute one would tie every checkout to this one.
fn parent_from(folder: &Path, policy: &Policy) -> String {
    if policy.is_shipped() {
        return policy.name().to_owned();
    }
    let (folder, file) = (resolve(folder), Path::new(policy.name()));
    let file = resolve(file.parent().unwrap_or(file)).join(file.file_name().unwrap_or_default());
    let mut common = folder.ancestors().enumerate();
    let (up, rest) = (common.find_map(|(up, above)| Some((up, file.strip_prefix(above).ok()?))))
        .unwrap_or((0, &file));
    let start = if up == 0 { "./".to_owned() } else { "../".repeat(up) };
    format!("{start}{}", rest.display())
}

/// What one refused access needs.
#[derive(Default)]
struct Additions {
    entries: Vec<(&'static str, PathBuf)>,
    undoes_own_rule: bool,
}

fn additions(policy: &Policy, refusal: &Denial) -> Result<Additions, &'static str> {
    let access = match refusal.access.as_str() {
        "read" => Access::Read,
        "write" => Access::Write,
        "reveal" => {
            return Err("it is a key of a masked file; add it to `reveal` if it is no secret");
        }
        "run" => return Err("no policy lets a 32-bit program run"),
        "call" => return Err("take the tool out of the `[tools] deny` that names it"),
        _ if policy
            .floor()
            .settings
            .iter()
            .any(|it| it.name == format!("limits.{}", refusal.target)) =>
        {
            return Err("the floor sets the most that this limit can be");
        }
        "request" => return Err("widen that credential's `allow` or `url`, if the work needs it"),
        "nest" => return Err("turn the program's own sandbox off"),
        _ => return Err("raise the limit, if the work needs more"),
    };
    let path = normalize(Path::new(&refusal.target));
    let is_special = |c: char| c.is_control() || "*?[{\\$".contains(c);
    if !path.is_absolute() || refusal.target.contains(is_special) || refusal.target.ends_with(' ') {
        return Err("a policy would not read this name as one plain path");
    }
    let target = Target::new(&path, path.is_dir());
    let mut entries = Vec::new();
    if let Reason::Restricted(rule) = policy.decide(access, target).reason {
        let applies = |author| {
            let of_author = policy.restrictions().filter(move |rule| rule.author == author);
            of_author
                .filter(|rule| access == Access::Write || rule.kind == RuleKind::Deny)
                .any(|rule| rule.covers(target))
        };
        if policy.floor_refuses(access, target) {
            return Err(BY_THE_FLOOR);
        } else if applies(Author::Blocklist) {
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
    let undoes_own_rule =
        policy.restrictions_on(access, target).any(|it| it.author == Author::User);
    Ok(Additions { entries, undoes_own_rule })
}

impl Suggestion {
    fn render(&self, parent: &str) -> String {
        // A JSON string is also a TOML string.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let mut text = format!(
            "# An agent chose what it tried. Review each line before you use it.\nversion = 1\nextends = {}\n",
            quoted(parent)
        );
        let line = |(key, entries): (&&str, &BTreeSet<String>)| {
            let entries: Vec<_> = entries.iter().map(|entry| quoted(entry)).collect();
            format!("{key} = [{}]\n", entries.join(", "))
        };
        if !self.filesystem.is_empty() || !self.commented_out.is_empty() {
            text.push_str("\n[filesystem]\n");
        }
        text.extend(self.filesystem.iter().map(line));
        if !self.commented_out.is_empty() {
            text.push_str("# These would undo a deny or a protect of your own:\n");
            text.extend(self.commented_out.iter().map(|entries| format!("# {}", line(entries))));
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
