//! The pages that `@url` names. Whoever has the network fetches them before a message is expanded.

use std::collections::BTreeMap;

use super::{
    Kind,
    limits::{CHARS_PER_TOKEN, budget, references_within_limits},
};

const MAX_URLS: usize = 10;

/// Each URL as it was typed, with its text or the reason that there is none.
pub type Pages = BTreeMap<String, Result<String, String>>;

/// The URLs to fetch for `text`, each once. A message that is past a limit has none.
pub fn urls(text: &str) -> Vec<String> {
    let mut urls = Vec::new();
    for reference in references_within_limits(text, &|_, _| false).unwrap_or_default() {
        let is_url = reference.kind == Kind::Url && reference.fault.is_none();
        if is_url && urls.len() < MAX_URLS && !urls.contains(&reference.target) {
            urls.push(reference.target);
        }
    }
    urls
}

/// Keeps no more of what was `fetched`, in the order of [`urls`], than it takes to judge the budget.
///
/// A page that is cut is still over the budget, so it is never attached.
pub fn pages(fetched: Vec<(String, Result<String, String>)>, window: usize) -> Pages {
    let mut chars_left = budget(window) * CHARS_PER_TOKEN;
    let cut = |(url, mut page): (String, Result<String, String>)| {
        if let Ok(text) = &mut page {
            text.truncate(text.char_indices().nth(chars_left).map_or(text.len(), |(at, _)| at));
            chars_left -= text.chars().count();
        }
        (url, page)
    };
    fetched.into_iter().map(cut).collect()
}

pub(super) fn text_of<'p>(pages: &'p Pages, url: &str) -> Result<&'p str, String> {
    let unfetched = || format!("only {MAX_URLS} URLs are fetched for one message");
    pages.get(url).ok_or_else(unfetched)?.as_deref().map_err(String::clone)
}
