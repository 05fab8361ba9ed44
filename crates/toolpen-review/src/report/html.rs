//! Builds HTML in which every value stays text. Only `&'static str` is ever taken as markup.

use serde::Serialize;
use toolpen_policy::text::printable;

/// The colour of a cell.
#[derive(Clone, Copy)]
pub(super) enum Tone {
    Plain,
    Good,
    Fair,
    Bad,
}

/// Fixed words with their colour. JSON has only the words.
#[derive(Clone, Copy, Serialize)]
#[serde(transparent)]
pub(super) struct Label {
    text: &'static str,
    #[serde(skip)]
    tone: Tone,
}

impl Tone {
    pub(super) fn label(self, text: &'static str) -> Label {
        Label { text, tone: self }
    }
}

pub(super) struct Cell(Tone, String);

impl From<Label> for Cell {
    fn from(label: Label) -> Self {
        Self(label.tone, label.text.to_owned())
    }
}

impl<T: ToString + ?Sized> From<&T> for Cell {
    fn from(text: &T) -> Self {
        Self(Tone::Plain, text.to_string())
    }
}

#[derive(Default)]
pub(super) struct Html(pub String);

impl Html {
    pub(super) fn markup(&mut self, markup: &'static str) -> &mut Self {
        self.0.push_str(markup);
        self
    }

    pub(super) fn text(&mut self, text: &str) -> &mut Self {
        for character in printable(text).chars() {
            match character {
                '&' => self.0.push_str("&amp;"),
                '<' => self.0.push_str("&lt;"),
                '>' => self.0.push_str("&gt;"),
                '"' => self.0.push_str("&quot;"),
                // These would make a path read as another.
                '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                    self.0.extend(character.escape_unicode());
                }
                _ => self.0.push(character),
            }
        }
        self
    }

    pub(super) fn table(
        &mut self,
        headings: &[&'static str],
        rows: impl Iterator<Item = Vec<Cell>>,
    ) -> &mut Self {
        self.markup("<table><tr>");
        for heading in headings {
            self.markup("<th>").markup(heading).markup("</th>");
        }
        for row in rows {
            self.markup("</tr>\n<tr>");
            for Cell(tone, text) in row {
                self.markup(match tone {
                    Tone::Plain => "<td><span>",
                    Tone::Good => "<td><span class=good>",
                    Tone::Fair => "<td><span class=fair>",
                    Tone::Bad => "<td><span class=bad>",
                });
                self.text(&text).markup("</span></td>");
            }
        }
        self.markup("</tr></table>\n")
    }

    /// A table that stays folded until it is asked for.
    pub(super) fn folded(
        &mut self,
        summary: &'static str,
        headings: &[&'static str],
        rows: Vec<Vec<Cell>>,
    ) {
        if !rows.is_empty() {
            self.markup("<details><summary>").markup(summary).text(&format!(" ({})", rows.len()));
            self.markup("</summary>").table(headings, rows.into_iter()).markup("</details>\n");
        }
    }
}
