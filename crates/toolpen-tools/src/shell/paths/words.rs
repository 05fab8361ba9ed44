//! Expands a word into patterns, as far as its value can be known without running anything.

use std::rc::Rc;

use super::{
    MAX_PATH_BYTES, Walker,
    lexer::{Piece, Token, bare, is_name},
    patterns::{UNKNOWN, alternatives, escape, unescape},
};

const MAX_VARIABLES: usize = 256;
/// A longer word is data, or a script too long to follow.
const MAX_WORD_BYTES: usize = 64 * 1024;

impl Walker<'_> {
    pub(super) fn expand_pieces(&mut self, pieces: &[Piece]) -> Vec<String> {
        let assigns = matches!(pieces, [Piece::Bare(text), ..]
            if text.split_once('=').is_some_and(|(name, _)| is_name(name)));
        let (mut fields, mut field) = (Vec::new(), String::new());
        for (index, piece) in pieces.iter().enumerate() {
            let (text, splits) = match piece {
                Piece::Bare(text) if index == 0 => (self.with_home(text), false),
                Piece::Bare(text) => (text.clone(), false),
                Piece::Quoted(text) => (escape(text), false),
                Piece::Variable { name, default, quoted } => {
                    let value = self.variable(name).filter(|value| !value.is_empty());
                    let value = value.or_else(|| default.clone()).unwrap_or(UNKNOWN.into());
                    if *quoted { (escape(&value), false) } else { (value, !assigns) }
                }
                Piece::Substitution(tokens) => (self.substitute(tokens), false),
                Piece::Unknown => (UNKNOWN.into(), false),
            };
            if field.len() + text.len() > MAX_WORD_BYTES {
                field.push(UNKNOWN);
                break;
            } else if !self.spend(1 + text.len() / 64) {
                return Vec::new();
            }
            let mut parts = text.split(|c: char| splits && c.is_ascii_whitespace());
            field.extend(parts.next());
            fields.extend(parts.map(|part| std::mem::replace(&mut field, part.to_owned())));
        }
        fields.push(field);
        let mut patterns = Vec::new();
        for field in fields {
            let choices = alternatives(field);
            if !self.spend(choices.iter().map(|choice| 1 + choice.len() / 64).sum::<usize>().max(1))
                || choices.is_empty() && !self.spend(1000)
            {
                break;
            }
            patterns.extend(choices);
        }
        patterns
    }

    /// Replaces a `~` at the start of a word or of an option's or a variable's value.
    fn with_home(&self, text: &str) -> String {
        let start = if text.starts_with('~') { 0 } else { text.find('=').map_or(0, |at| at + 1) };
        let Some(rest) = text[start..].strip_prefix('~') else { return text.to_owned() };
        let (user, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let home = match user {
            "" => self.variable("HOME"),
            "+" => self.variable("PWD"),
            "-" => self.variable("OLDPWD"),
            _ => None,
        };
        [&text[..start], &escape(&home.unwrap_or(UNKNOWN.into())), rest].concat()
    }

    fn substitute(&mut self, tokens: &Rc<[Token]>) -> String {
        if matches!(&tokens[..], [Token::Word(word)] if bare(word) == Some("pwd")) {
            return escape(&self.scope.cwd.to_string_lossy());
        }
        self.in_subshell(|walker| walker.script(tokens));
        UNKNOWN.into()
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        if name == "PWD" {
            Some(self.scope.cwd.to_string_lossy().into_owned())
        } else if let Ok(position) = name.parse::<usize>() {
            self.scope.positional.get(position).map(|pattern| unescape(pattern))
        } else if let Some(value) = self.scope.variables.get(name) {
            Some(value.to_string())
        } else {
            self.context.var(name)?.to_str().map(str::to_owned)
        }
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        let variables = Rc::make_mut(&mut self.scope.variables);
        if variables.len() < MAX_VARIABLES || variables.contains_key(name) {
            let value = if value.len() > MAX_PATH_BYTES { &UNKNOWN.to_string() } else { value };
            variables.insert(name.into(), value.into());
        }
    }
}
