//! The input is the text around a secret's line, which goes at the first `|`.
#![no_main]

use std::{path::Path, sync::LazyLock};

use toolpen_policy::{Policy, reveal::Shown};

const SECRET: &str = "made-up-7391";
const BODY: &str = "extends = \"workspace\"\nfilesystem.reveal = [\"A*\"]";

static POLICY: LazyLock<Policy> = LazyLock::new(|| toolpen_fuzz::policy(BODY));

fn shown(name: &str, text: &str) -> Shown {
    POLICY.shown_of(&Path::new(toolpen_fuzz::WORKSPACE).join(name), || Ok(text.into()))
}

libfuzzer_sys::fuzz_target!(
    init: assert_eq!(shown(".env", "A=1\nKEY=2"), Shown::Lines("A=1\n".into())),
    |input: &str| {
        if input.contains(SECRET) {
            return;
        }
        let (before, after) = input.split_once('|').unwrap_or((input, ""));
        for (name, key) in [(".env", "KEY"), (".npmrc", "//example.com/:_authToken")] {
            match shown(name, &format!("{before}\n{key}={SECRET}\n{after}")) {
                Shown::Lines(lines) => assert!(!lines.contains(SECRET), "{name}: {lines:?}"),
                Shown::Whole => panic!("all of {name} is shown"),
            }
        }
    }
);
