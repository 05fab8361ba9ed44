//! How many references a message may have, and how much they may attach.

use super::grammar::{self, Exists, Reference};

pub(super) const MAX_MESSAGE_BYTES: usize = 1 << 20;
const MAX_REFERENCES: usize = 100;
/// Holds whatever the window, so that a wrong window cannot fill memory.
const MAX_ATTACHED_TOKENS: usize = 1_000_000;
pub(super) const CHARS_PER_TOKEN: usize = 4;

/// The most tokens that may be attached.
pub(super) fn budget(window: usize) -> usize {
    (window / 2).min(MAX_ATTACHED_TOKENS)
}

pub(super) fn references_within_limits(
    text: &str,
    exists: Exists,
) -> Result<Vec<Reference>, String> {
    let references: Vec<_> =
        grammar::references_among(text, exists).take(MAX_REFERENCES + 1).collect();
    if !references.is_empty() && text.len() > MAX_MESSAGE_BYTES {
        Err("the message is over 1 MiB; send the references in a shorter one".to_owned())
    } else if references.len() > MAX_REFERENCES {
        Err(format!("the message has over {MAX_REFERENCES} references; name fewer"))
    } else {
        Ok(references)
    }
}

pub(super) fn over_budget(label: &str, limit: usize, window: usize) -> String {
    let reason = match limit {
        MAX_ATTACHED_TOKENS => "the most for any window".to_owned(),
        _ => format!("50% of the window of {window}"),
    };
    format!(
        "{label} takes the attachments over {limit} tokens, {reason}; \
         name less, or a range of lines such as @file:NAME:1-200"
    )
}

pub(super) fn tokens(text: &str) -> usize {
    text.chars().count().div_ceil(CHARS_PER_TOKEN)
}
