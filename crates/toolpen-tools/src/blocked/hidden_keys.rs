//! Offers `reveal` when a program misses a variable that a masked dotenv file sets.

use std::path::PathBuf;

use memchr::memmem;
use serde_json::Value;
use toolpen_policy::{Access, Policy, Target, refusal::Addition};
use toolpen_protocol::{Object, add_blocked};

use super::judge::MAX_DENIALS;

/// What programs say of a variable that is not there, in lower case.
const LACKING: [&str; 13] = [
    "keyerror",
    "missing",
    "required",
    "not set",
    "be set",
    "set the",
    "unset",
    "unbound",
    "undefined",
    "not defined",
    "not found",
    "notpresent",
    "could not resolve",
];
const MAX_MENTIONS: usize = 32;
/// On each side of a key.
const NEARBY_BYTES: usize = 200;

/// Adds an entry to `blocked` for each of the `hidden` keys, by file, that the output says is lacking.
pub(crate) fn offer_reveal(
    result: &mut Object,
    hidden: &[(PathBuf, Vec<String>)],
    policy: &Policy,
) {
    let output = result.get("output").and_then(Value::as_str).filter(|_| !hidden.is_empty());
    let has_failed = result.get("exit_code").is_some_and(|code| code != 0);
    // A pipeline can hide a failure, but a listing of source code is full of these words.
    let is_failure = |output: &&str| has_failed || output.contains("KeyError: ");
    let Some(output) = output.filter(is_failure) else { return };
    let lower = output.to_ascii_lowercase();
    let mut offers: Vec<(&str, _)> = Vec::new();
    for (file, key) in hidden.iter().flat_map(|(file, keys)| keys.iter().map(move |it| (file, it)))
    {
        let is_new = offers.len() < MAX_DENIALS && offers.iter().all(|(other, _)| other != key);
        if is_new && is_lacking(key, output, &lower) {
            offers.push((key, file));
        }
    }
    for (key, file) in offers {
        let Some(mut refusal) = policy.refusal(Access::Read, Target::file(file)) else { continue };
        let additions = vec![Addition::Reveal(key.to_owned())];
        refusal.remedy = policy.remedy_of(additions);
        (refusal.access, refusal.target) = ("reveal", key.to_owned());
        let mut denial = policy.put_in_words(refusal);
        denial.rule = format!("{}, which hides {file:?}", denial.rule);
        add_blocked(result, &denial);
    }
}

fn is_lacking(key: &str, output: &str, lower: &str) -> bool {
    // pydantic names a setting in lower case. Without an underscore, that could be any word.
    let small = key.to_ascii_lowercase();
    let (text, key) = if key.contains('_') { (lower, small.as_str()) } else { (output, key) };
    let is_part = |it: char| it.is_ascii_alphanumeric() || it == '_';
    memmem::find_iter(text.as_bytes(), key).take(MAX_MENTIONS).any(|at| {
        let end = at + key.len();
        let before = &lower[lower.floor_char_boundary(at.saturating_sub(NEARBY_BYTES))..at];
        let after = &lower[end..lower.floor_char_boundary(end + NEARBY_BYTES)];
        // A key on a line of its own is a heading, with the complaint below it.
        let below = after.strip_prefix('\n').unwrap_or(after);
        let near = [before.rsplit('\n').next(), below.split('\n').next()];
        !before.ends_with(is_part)
            && !after.starts_with(is_part)
            && near.iter().flatten().any(|line| LACKING.iter().any(|it| line.contains(it)))
    })
}
