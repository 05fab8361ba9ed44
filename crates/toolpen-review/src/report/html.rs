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

/// A table's row, from anything that makes a [`Cell`].
macro_rules! row {
    ($($cell:expr),*) => { vec![$($crate::report::html::Cell::from($cell)),*] };
}
pub(super) use row;

pub(super) struct Html {
    pub page: String,
    /// Folders, each with what stands for it at the start of a path.
    short_names: [(String, &'static str); 2],
}

impl Html {
    pub(super) fn new(workspace: &str, home: &str) -> Self {
        let short_names = [(format!("{workspace}/"), ""), (format!("{home}/"), "~/")];
        Self { page: String::new(), short_names }
    }

    /// Makes each path in `text` relative to the workspace or to home, where it can be.
    fn shorten(&self, text: &str) -> String {
        let (mut short, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let starts_a_word = short.is_empty() || short.ends_with([' ', '"', '(']);
            let mut folders = self.short_names.iter().filter(|_| starts_a_word && next == '/');
            match folders.find_map(|(folder, name)| Some((rest.strip_prefix(folder)?, name))) {
                Some((below, name)) if !below.is_empty() => {
                    short.push_str(name);
                    rest = below;
                }
                _ => {
                    short.push(next);
                    rest = &rest[next.len_utf8()..];
                }
            }
        }
        short
    }

    pub(super) fn markup(&mut self, markup: &'static str) -> &mut Self {
        self.page.push_str(markup);
        self
    }

    pub(super) fn text(&mut self, text: &str) -> &mut Self {
        self.verbatim(&self.shorten(text))
    }

    /// Text whose paths stay whole.
    pub(super) fn verbatim(&mut self, text: &str) -> &mut Self {
        for character in printable(text).chars() {
            match character {
                '&' => self.page.push_str("&amp;"),
                '<' => self.page.push_str("&lt;"),
                '>' => self.page.push_str("&gt;"),
                '"' => self.page.push_str("&quot;"),
                // These would make a path read as another.
                '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                    self.page.extend(character.escape_unicode());
                }
                _ => self.page.push(character),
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
