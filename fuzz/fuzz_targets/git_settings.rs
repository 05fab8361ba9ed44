//! The input is what a command writes to `.git/config`. What we accept, the real git must read alike.
#![no_main]

use std::{fs, path::PathBuf, process::Command, sync::LazyLock};

use toolpen_git::judge_settings;
use toolpen_policy::git::config::parse;

static FILE: LazyLock<PathBuf> = LazyLock::new(|| toolpen_fuzz::scratch_with(&[]).join("config"));

/// Releases of git differ on the blanks inside a value.
fn with_plain_blanks(listing: &[u8]) -> String {
    let plain = listing.iter().map(|byte| if b"\t\r".contains(byte) { b' ' } else { *byte });
    Vec::from_iter(plain).escape_ascii().to_string()
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    if judge_settings(b"", text).is_err() {
        return;
    }
    let mut ours = Vec::new();
    for setting in parse(text).unwrap() {
        let value = setting.value.map(|it| [b"\n", &it[..]].concat()).unwrap_or_default();
        ours.extend([&setting.key[..], &value, b"\0"].concat());
    }
    fs::write(&*FILE, text).unwrap();
    let list = ["config", "--list", "--null", "--file"];
    let git = Command::new("git").args(list).arg(&*FILE).output().unwrap();
    assert!(git.status.success(), "{}", git.stderr.escape_ascii());
    assert_eq!(with_plain_blanks(&ours), with_plain_blanks(&git.stdout));
});
