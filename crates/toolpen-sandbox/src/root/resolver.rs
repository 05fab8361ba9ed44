//! Under an allow list, points programs at the name server that the host side runs in the sandbox.
//!
//! The host's own files would name a server, and give addresses, that the sandbox has no route to.

use std::{
    fs::{self, File},
    io::{self, Write},
    net::IpAddr,
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags, fchmod, openat};
use toolpen_policy::{Access, NetworkMode, Policy, Target};

use super::{Root, mount, relative};

const SETTINGS: &str = "/etc/resolv.conf";
const HOSTS: &str = "/etc/hosts";
/// The host side applies the host's search domains when it connects.
const OWN_SETTINGS: &str = "nameserver 127.0.0.1\nsearch .\n";

/// The real paths of the files of which a sandbox has versions of its own.
pub fn resolver_files(policy: &Policy) -> Vec<PathBuf> {
    [SETTINGS, HOSTS].into_iter().filter_map(|path| replaced(path, policy)).collect()
}

fn replaced(path: &str, policy: &Policy) -> Option<PathBuf> {
    if policy.network().mode() != NetworkMode::Allowlist {
        return None;
    }
    let real = fs::canonicalize(path).ok().filter(|it| it.is_file())?;
    policy.decide(Access::Read, Target::file(&real)).is_allowed().then_some(real)
}

/// Those versions. A file that is missing needs none: programs then ask 127.0.0.1 of their own accord.
pub(crate) fn resolver_texts(
    policy: &Policy,
    over_tcp: bool,
) -> io::Result<Vec<(PathBuf, String)>> {
    let settings = format!("{OWN_SETTINGS}{}", if over_tcp { "options use-vc\n" } else { "" });
    let mut texts = Vec::from_iter(replaced(SETTINGS, policy).map(|path| (path, settings)));
    if let Some(path) = replaced(HOSTS, policy)
        && let Ok(hosts) = fs::read(&path)
    {
        let own_name = nix::unistd::gethostname()?;
        let hosts = local_hosts(&String::from_utf8_lossy(&hosts), &own_name.to_string_lossy());
        texts.push((path, hosts));
    }
    Ok(texts)
}

impl Root {
    pub(crate) fn cover_resolver_files(&self, policy: &Policy) -> io::Result<()> {
        for (number, (path, text)) in resolver_texts(policy, false)?.iter().enumerate() {
            self.cover(path, &format!(".resolver-{number}"), text)?;
        }
        Ok(())
    }

    /// Covers `path` with `text`, which is kept in `/dev` as `name`.
    fn cover(&self, path: &Path, name: &str, text: &str) -> io::Result<()> {
        let target = match mount::locate_in(&self.top, relative(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            found => found?,
        };
        let flags = OFlags::CREATE | OFlags::TRUNC | OFlags::WRONLY | OFlags::CLOEXEC;
        let mut file = File::from(openat(&self.dev, name, flags, Mode::empty())?);
        fchmod(&file, Mode::from_raw_mode(0o444))?;
        file.write_all(text.as_bytes())?;
        mount::cover(target, file)
    }
}

/// The lines of `hosts` that name this machine, which has only a loopback in a sandbox.
fn local_hosts(hosts: &str, own_name: &str) -> String {
    let is_local = |line: &&str| {
        let address = line.split_whitespace().next().and_then(|it| it.parse::<IpAddr>().ok());
        address.is_some_and(|it| it.is_loopback() || it.is_unspecified())
    };
    let lines = hosts.lines().filter_map(|line| line.split('#').next()).filter(is_local);
    let mut local: String = lines.flat_map(|line| [line, "\n"]).collect();
    if !local.split_whitespace().any(|name| name.eq_ignore_ascii_case(own_name)) {
        local += &format!("127.0.0.1 {own_name}\n");
    }
    local
}

#[cfg(test)]
#[test]
fn only_local_names_are_kept_and_the_machines_own_is_one() {
    let hosts = "127.0.0.1 localhost# box\r\n10.0.0.5 box\n# 127.0.0.1 old\n::1\tsix\n0.0.0.0 ads";
    let local = "127.0.0.1 localhost\n::1\tsix\n0.0.0.0 ads\n127.0.0.1 box\n";
    assert_eq!(local_hosts(hosts, "box"), local);
    assert_eq!(local_hosts("127.0.1.1 Box\n", "box"), "127.0.1.1 Box\n");
}
