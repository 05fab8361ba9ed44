//! Attaches what the `@` references in a user's message name, within a token budget.
//!
//! [`expand`] leaves the message as it is, and appends warnings and blocks to it. [`complete`]
//! finishes a half-typed reference. All that they read comes through [`Sources`].

mod attach;
mod completion;
mod grammar;
mod layout;
mod limits;
mod lines;
mod pages;
mod sources;

use std::path::PathBuf;

use serde::Serialize;

use self::{
    attach::{Attacher, Refusal},
    limits::{CHARS_PER_TOKEN, budget, over_budget, references_within_limits, tokens},
};
pub use self::{
    completion::complete,
    grammar::{Kind, Reference},
    pages::{Pages, pages, urls},
    sources::{Entry, GitError, GitQuery, Name, Patch, Shape, Sources, Tree},
};
use crate::OpenError;

/// A message, and what became of its references.
#[derive(Debug, Default, Serialize)]
pub struct Expansion {
    /// The user's text, then any warnings, then any blocks.
    pub message: String,
    /// The user's text.
    pub original_message: String,
    /// Every reference found, whether it was attached or not.
    pub references: Vec<Reference>,
    /// One line for each thing that was not attached as asked.
    pub warnings: Vec<String>,
    /// The estimated tokens of the blocks in `message`.
    pub injected_tokens: usize,
    /// Whether `message` differs from the user's text.
    pub expanded: bool,
    /// Whether a limit was passed, so that nothing is attached.
    pub blocked: bool,
    /// The absolute paths of the files and folders attached.
    #[serde(skip)]
    pub attached: Vec<PathBuf>,
}

/// Expands the references in `text` for a model whose context holds `window` tokens.
pub fn expand(text: &str, window: usize, sources: &impl Sources) -> Expansion {
    let mut expansion =
        Expansion { message: text.into(), original_message: text.into(), ..Expansion::default() };
    if let Err(cause) = expansion.fill(text, window, sources) {
        expansion.warnings.push(format!("nothing is attached: {cause}"));
        expansion.blocked = true;
    }
    expansion
}

impl Expansion {
    fn fill(&mut self, text: &str, window: usize, sources: &impl Sources) -> Result<(), String> {
        let exists = |kind, name: &str| {
            let path = sources.absolute(name);
            match sources.open(&path) {
                Ok(_) => kind == Kind::File,
                Err(OpenError::Unusable(_)) => kind == Kind::Folder && path.is_dir(),
                Err(_) => false,
            }
        };
        self.references = references_within_limits(text, &exists)?;
        let limit = budget(window);
        let (mut blocks, mut attached, mut spent) = (Vec::new(), Vec::new(), 0);
        for (index, reference) in self.references.iter().enumerate() {
            if self.references[..index].iter().any(|earlier| earlier.asks_the_same(reference)) {
                continue;
            }
            let label = layout::label(&reference.raw);
            let mut warn = |cause: String| self.warnings.push(format!("{label}: {cause}"));
            let max_bytes = (limit - spent) * CHARS_PER_TOKEN * char::MAX_LEN_UTF8;
            let block = match (Attacher { sources, reference, max_bytes }).block(&mut warn) {
                Ok(block) => block,
                Err(Refusal::TooLarge) => return Err(over_budget(&label, limit, window)),
                Err(Refusal::Because(cause)) => {
                    warn(cause);
                    continue;
                }
            };
            spent += tokens(&block.text);
            if spent > limit {
                return Err(over_budget(&label, limit, window));
            }
            blocks.push(block.text);
            attached.extend(block.path);
        }
        if spent > window / 4 {
            self.warnings.push(format!(
                "the attachments take {spent} tokens, over 25% of the window of {window}"
            ));
        }
        layout::append(&mut self.message, &self.warnings, &blocks);
        (self.injected_tokens, self.attached) = (spent, attached);
        self.expanded = self.message.len() > text.len();
        Ok(())
    }
}
