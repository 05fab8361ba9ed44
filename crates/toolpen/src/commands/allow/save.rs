//! `toolpen allow --save`: adds a grant to the user's policy file, or to a new one in the profile.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use toml_edit::{Array, DocumentMut, Item, Value};
use toolpen_policy::{
    NetworkMode, Policy,
    internals::SHIPPED,
    text::{self, Encoding},
};
use toolpen_runtime::{Config, Grant, Options, Profiles, RunningSession};

use crate::{Fatal, output::complain};

/// Returns the file that has the grant.
pub(super) fn save(
    flags: &Options,
    session: &RunningSession,
    grant: &Grant,
) -> Result<PathBuf, Fatal> {
    let mut options = flags.clone();
    (options.workspace, options.cwd) =
        (Some(session.workspace.clone()), Some(session.workspace.clone()));
    (options.policy, options.policy_hash) = (Some("workspace".to_owned()), None);
    let profile = Profiles::find(&options)?.select(options.profile.as_deref())?.value.path;
    let is_shipped = SHIPPED.iter().any(|(name, _)| *name == session.policy);
    let own_name = format!("{}-and-grants.toml", session.policy);
    let file = if is_shipped { profile.join(&own_name) } else { PathBuf::from(&session.policy) };
    let old = match text::read(&file) {
        Err(error) if is_shipped && error.kind() == io::ErrorKind::NotFound => {
            format!("version = 1\nextends = \"{}\"\n", session.policy)
        }
        read => read.map_err(|error| format!("cannot read {file:?}: {error}"))?,
    };
    if let Some(new) = with_grant(&options.resolve()?, &file, &old, grant)? {
        rewrite(&file, &new).map_err(|error| format!("cannot write {file:?}: {error}"))?;
        if session.is_pinned {
            complain("the policy's hash has changed, so --policy-hash needs the new one");
        }
    } else if !file.exists() {
        return Err(format!("the shipped policy {} allows it already", session.policy).into());
    }
    if is_shipped && session.policy_source == "--policy" {
        complain(&format!(
            "--policy beats the profile, so start later sessions with --policy {file:?}"
        ));
    } else if is_shipped {
        options.policy = None;
        name_in_profile(&options, &profile, &own_name, &session.policy)?;
    }
    Ok(file)
}

/// The new text of `file`, once it is known to load. `None` if the policy has the grant already.
fn with_grant(
    config: &Config,
    file: &Path,
    old: &str,
    grant: &Grant,
) -> Result<Option<String>, Fatal> {
    let load = |own: &str| {
        let read = |path: &Path| if path == file { Ok(own.to_owned()) } else { text::read(path) };
        Policy::load_with(&file.to_string_lossy(), Path::new("/"), config.places(), &read)
    };
    let before = load(old)?;
    let Some(widened) = before.with_grant(grant, config.places())? else { return Ok(None) };
    let mut document: DocumentMut = old.parse()?;
    match &widened.grant {
        Grant::Port(port) => {
            append(&mut document, "network", "host_ports", i64::from(*port).into())?
        }
        Grant::Host(host) => {
            if before.network().mode() == NetworkMode::None {
                let mode = &mut table(&mut document, "network")["mode"];
                let decor = mode.as_value().map(|old| old.decor().clone()).unwrap_or_default();
                let mut value = Value::from("allowlist");
                *value.decor_mut() = decor;
                *mode = Item::Value(value);
            }
            append(&mut document, "network", "allow", host.into())?;
        }
        _ => {
            // As it was typed, so that a link on the way is still there inside.
            let path = before.spell(Path::new(&grant.target()));
            append(&mut document, "filesystem", grant.access(), path.into())?;
        }
    }
    let new = document.to_string();
    if load(&new)?.network().allowed().len() != widened.policy.network().allowed().len() {
        let why =
            "`mode = \"allowlist\"` would also bring back the hosts of a policy that it extends";
        return Err(format!("in {file:?}, {why}; edit it yourself").into());
    }
    Ok(Some(new))
}

fn table<'d>(document: &'d mut DocumentMut, name: &str) -> &'d mut Item {
    document.entry(name).or_insert_with(toml_edit::table)
}

/// In a list with one entry to a line, the new one gets its own line too.
fn append(document: &mut DocumentMut, name: &str, key: &str, entry: Value) -> Result<(), Fatal> {
    let list = table(document, name)[key].or_insert(Item::Value(Array::new().into()));
    let list = list.as_array_mut().ok_or_else(|| format!("`{name}.{key}` is not a list"))?;
    let before_last = list.iter().last().and_then(|last| last.decor().prefix()?.as_str());
    let indent = before_last.and_then(|it| Some(it.rsplit_once('\n')?.1.to_owned()));
    match indent.filter(|_| list.trailing_comma()) {
        Some(indent) => {
            // A comment after the last comma belongs to the entry before.
            let comments = list.trailing().as_str().unwrap_or_default().to_owned();
            let (comments, end) = comments.rsplit_once('\n').unwrap_or(("", &comments));
            list.push_formatted(entry.decorated(format!("{comments}\n{indent}"), ""));
            list.set_trailing(format!("\n{end}"));
        }
        None => list.push(entry),
    }
    Ok(())
}

/// Replaces `shipped` as the profile's policy.
fn name_in_profile(
    options: &Options,
    profile: &Path,
    name: &str,
    shipped: &str,
) -> Result<(), Fatal> {
    let (file, in_use) =
        (profile.join("config.yaml"), || options.resolve().map(|it| it.status().policy.value));
    let by_hand = format!("write `policy: {name}` under `toolpen:` in {file:?}");
    match in_use()? {
        policy if policy.ends_with(name) => return Ok(()),
        policy if policy == shipped => {}
        policy => {
            return Err(
                format!("the profile now names {policy:?}; to replace it, {by_hand}").into()
            );
        }
    }
    let old = if file.exists() { text::read(&file)? } else { String::new() };
    rewrite(&file, &with_policy(&old, name))?;
    if in_use().is_ok_and(|policy| policy.ends_with(name)) {
        complain(&format!("the profile now uses the policy {name}, in every workspace"));
        return Ok(());
    }
    rewrite(&file, &old)?;
    Err(by_hand.into())
}

/// Changes one line of the YAML, or adds it. The caller checks the outcome.
fn with_policy(yaml: &str, name: &str) -> String {
    let mut lines: Vec<_> = yaml.lines().map(str::to_owned).collect();
    let start = lines.iter().position(|line| line.starts_with("toolpen:")).unwrap_or_else(|| {
        lines.push("toolpen:".to_owned());
        lines.len() - 1
    });
    let holds_a_key = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let keys = (start + 1..lines.len()).filter(|&at| holds_a_key(&lines[at]));
    let keys: Vec<_> = keys.take_while(|&at| lines[at].starts_with(' ')).collect();
    let indent = keys.first().map_or(2, |&at| lines[at].len() - lines[at].trim_start().len());
    let setting = format!("{:indent$}policy: {name}", "");
    match keys.into_iter().find(|&at| lines[at].trim_start().starts_with("policy:")) {
        Some(at) => {
            let comment = lines[at].split_once(" #").map(|(_, it)| format!("  #{it}"));
            lines[at] = setting + &comment.unwrap_or_default();
        }
        None => lines.insert(start + 1, setting),
    }
    lines.join("\n") + "\n"
}

/// Keeps the file's BOM, UTF-16 and line ends. It writes in place, since a new file under that name
/// would be without the sandbox's lock for a moment. A failed write puts the old content back.
fn rewrite(path: &Path, new: &str) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    let old = fs::read(path)?;
    let has_crlf = text::decode_verbatim(&old).contains("\r\n");
    let new = if has_crlf { new.replace('\n', "\r\n") } else { new.to_owned() };
    let (encoding, bom) = Encoding::detect(&old).unwrap_or((Encoding::Utf8, 0));
    let mut bytes = old[..bom].to_vec();
    match encoding {
        Encoding::Utf16Le => bytes.extend(new.encode_utf16().flat_map(u16::to_le_bytes)),
        Encoding::Utf16Be => bytes.extend(new.encode_utf16().flat_map(u16::to_be_bytes)),
        Encoding::Utf8 | Encoding::Latin1 => bytes.extend(new.bytes()),
    }
    let put =
        |bytes: &[u8]| file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64));
    put(&bytes).inspect_err(|_| drop(put(&old)))
}
