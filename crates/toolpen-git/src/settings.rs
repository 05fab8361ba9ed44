//! Tells a harmless change to a repository's settings from one that could make the host run something.

use toolpen_policy::git::config::{Setting, parse};

use self::Form::{Flag, OneOf, Refspec, Text, Url, Word};

/// What a harmless key's value may be.
#[derive(Clone, Copy)]
enum Form {
    Flag,
    OneOf(&'static str),
    /// Letters and digits, such as a mode's name or a count.
    Word,
    /// One line that no program could take for an option.
    Text,
    Refspec,
    /// An address that git reaches by itself, or the name of a remote.
    Url,
}

/// The allow list. `*` in the middle stands for any subsection, and at the end for any name. The first
/// row that names a key decides.
const HARMLESS: &[(&str, Form)] = &[
    ("user.name user.email author.name author.email committer.name committer.email", Text),
    // Its value is options for `git merge`, which can name a strategy's program.
    ("branch.*.mergeoptions", OneOf("--ff --no-ff --ff-only --squash --no-commit")),
    ("branch.*.remote branch.*.pushremote remote.pushdefault checkout.defaultremote", Url),
    // Editors and forges' tools keep notes here, which have to follow a renamed branch.
    ("branch.*.* init.defaultbranch", Text),
    ("remote.*.url remote.*.pushurl submodule.*.url", Url),
    ("remote.*.fetch remote.*.push", Refspec),
    ("remote.*.tagopt", OneOf("--tags --no-tags")),
    ("remote.*.prune remote.*.skipdefaultupdate submodule.*.active submodule.*.shallow", Flag),
    ("remote.*.gh-resolved submodule.*.branch submodule.active", Text),
    // Any other value is a command.
    ("submodule.*.update", OneOf("checkout rebase merge none")),
    ("core.sparsecheckout core.sparsecheckoutcone index.sparse extensions.worktreeconfig", Flag),
    ("core.repositoryformatversion lfs.repositoryformatversion", OneOf("0 1")),
    ("lfs.*.locksverify lfs.*.access", Word),
    ("core.filemode core.quotepath fetch.prune push.autosetupremote push.followtags", Flag),
    ("rebase.autostash rebase.autosquash rebase.updaterefs rerere.enabled advice.*", Flag),
    ("core.autocrlf core.eol core.safecrlf color.ui gc.auto diff.renames diff.algorithm", Word),
    ("pull.rebase pull.ff push.default merge.ff merge.conflictstyle", Word),
    ("branch.autosetupmerge branch.autosetuprebase", Word),
    // To sign, git runs a program.
    ("commit.gpgsign tag.gpgsign", OneOf("false")),
];
const SCHEMES: [&str; 6] = ["https", "http", "ssh", "git", "git+ssh", "file"];

/// Why a change to git's settings is not recorded.
#[derive(Debug, PartialEq)]
pub enum RefusedChange {
    /// This key was set, changed or removed, and it or its value is not on the allow list.
    Key(String),
    /// Git could not read the old text, or the new.
    Syntax,
}

/// Whether the configuration file `old` may be replaced by `new`. Every setting that is not on the
/// allow list must stay as it is and in its order, so writing a value that is already there passes.
pub fn judge_settings(old: &[u8], new: &[u8]) -> Result<(), RefusedChange> {
    let (old, new) =
        sensitive_settings(old).zip(sensitive_settings(new)).ok_or(RefusedChange::Syntax)?;
    let same = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[same..], &new[same..]);
    let added = new.first().filter(|first| !old.contains(first));
    let changed = added.or(old.first()).or(new.first());
    changed.map_or(Ok(()), |it| Err(RefusedChange::Key(String::from_utf8_lossy(&it.key).into())))
}

/// The settings in `text` that are not known to be harmless. `None` if git could not read it.
pub fn sensitive_settings(text: &[u8]) -> Option<Vec<Setting>> {
    let mut settings = parse(text).ok()?;
    settings.retain(|setting| !is_harmless(setting));
    Some(settings)
}

fn is_harmless(setting: &Setting) -> bool {
    let (section, subsection, name) = setting.parts();
    let is_named = |pattern: &str| {
        let Some((first, rest)) = pattern.split_once('.') else { return false };
        let last = if subsection.is_some() { rest.strip_prefix("*.") } else { Some(rest) };
        first.as_bytes() == section && last.is_some_and(|it| it == "*" || it.as_bytes() == name)
    };
    let Some((_, form)) = HARMLESS.iter().find(|(keys, _)| keys.split(' ').any(is_named)) else {
        return false;
    };
    let value = String::from_utf8_lossy(setting.value.as_deref().unwrap_or(b"true"));
    // A description has lines, and git passes it to no program.
    let value = if name == b"description" { value.replace(['\n', '-'], " ").into() } else { value };
    subsection.is_none_or(|it| is_text(&String::from_utf8_lossy(it))) && form.admits(&value)
}

impl Form {
    fn admits(self, value: &str) -> bool {
        match self {
            Flag => OneOf("true false yes no on off 1 0").admits(&value.to_ascii_lowercase()),
            OneOf(choices) => choices.split(' ').any(|choice| choice == value),
            Word => value.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            Text => is_text(value),
            Refspec => value.trim_start_matches(['+', '^']).split(':').all(is_text),
            Url => is_text(value) && is_plain_address(value),
        }
    }
}

fn is_text(value: &str) -> bool {
    !value.starts_with('-') && !value.contains(char::is_control)
}

/// For `name::address`, and for a scheme that it does not know, git runs `git-remote-name`.
fn is_plain_address(url: &str) -> bool {
    let (first, rest) = url.split_once(':').unwrap_or((url, ""));
    let is_of_scheme = |letter: char| letter.is_ascii_alphanumeric() || "+.-".contains(letter);
    let host = match rest.strip_prefix("//") {
        Some(rest) if SCHEMES.contains(&first) => rest.split('/').next().unwrap_or_default(),
        Some(_) => return false,
        None if rest.starts_with(':') && first.chars().all(is_of_scheme) => return false,
        None if rest.is_empty() || first.contains('/') => return true,
        None => first,
    };
    // ssh may put the user and the host into a `ProxyCommand`, which a shell reads.
    host.split('@').all(|part| is_text(part.trim_start_matches('[')))
        && host.chars().all(|letter| letter.is_alphanumeric() || "@:._-[]~+".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str =
        "[core]\n\tbare = false\n\thooksPath = .husky/_\n[branch \"a\"]\n\tremote = origin\n";

    fn verdict(added: &str) -> Result<(), RefusedChange> {
        judge_settings(OLD.as_bytes(), format!("{OLD}{added}").as_bytes())
    }

    #[test]
    fn everyday_settings_pass() {
        for added in [
            "",
            "[user]\r\nname = Zoë Test\r\nemail = z@example.com",
            "[remote \"o\"]\nurl = git@example.com:a/b.git\nfetch = +refs/heads/*:refs/remotes/o/*",
            "[remote \"o\"]\nurl = ssh://git@[::1]:22/a\npushurl = https://example.com/a%20b",
            "[submodule \"a/b.c\"]\nactive\nurl = ../my lib.git\nupdate = rebase",
            "[branch \"x/y\"]\nremote = .\nmerge = refs/heads/y\ndescription = \"- a\\n- b\"",
            "[extensions]\nworktreeConfig = true\n[advice]\ndetachedHead = false",
        ] {
            assert_eq!(verdict(added), Ok(()), "{added}");
        }
    }

    #[test]
    fn what_could_run_a_program_is_refused_by_name() {
        for (added, key) in [
            ("[Core]\nFSMonitor = x", "core.fsmonitor"),
            ("[core]\nhooksPath = x", "core.hookspath"),
            ("[include]\npath = x", "include.path"),
            ("[alias]\nst = !x", "alias.st"),
            ("[user \"x\"]\nname = y", "user.x.name"),
            ("[remote]\nurl = y", "remote.url"),
            ("[remote \"o\"]\nuploadpack = x", "remote.o.uploadpack"),
            ("[remote \"o\"]\nurl = ext::sh -c x", "remote.o.url"),
            ("[remote \"o\"]\nurl = helper://x", "remote.o.url"),
            ("[remote \"o\"]\nurl = --upload-pack=x", "remote.o.url"),
            ("[remote \"o\"]\nurl = ssh://-oProxyCommand=x/a", "remote.o.url"),
            ("[remote \"o\"]\nurl = ssh://%2doProxyCommand/a", "remote.o.url"),
            ("[remote \"o\"]\nurl = `x`.example.com:a", "remote.o.url"),
            ("[remote \"-o\"]\nurl = a", "remote.-o.url"),
            ("[branch \"a\"]\nremote = ext::x", "branch.a.remote"),
            ("[branch \"a\"]\nmergeOptions = -s x", "branch.a.mergeoptions"),
            ("[submodule \"a\"]\nupdate = !x", "submodule.a.update"),
            ("[user]\nname = a\\\\\n[core] pager = x", "core.pager"),
            ("[core \"pager\0\"]\nname = x", "core.pager"),
        ] {
            assert_eq!(verdict(added), Err(RefusedChange::Key(key.into())), "{added}");
        }
        assert_eq!(verdict("[user\nname = a"), Err(RefusedChange::Syntax));
    }

    #[test]
    fn only_a_harmless_setting_may_be_removed() {
        let without = |line| judge_settings(OLD.as_bytes(), OLD.replace(line, "").as_bytes());
        assert_eq!(without("remote = origin"), Ok(()));
        assert_eq!(without("bare = false"), Err(RefusedChange::Key("core.bare".into())));
    }
}
