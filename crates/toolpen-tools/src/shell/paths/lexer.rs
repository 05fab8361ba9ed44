//! Splits shell text into operators and words, in one pass, without comments and here-documents.
//!
//! It accepts anything. brush-parser was tried: it backtracks without bound, gives nothing for
//! broken text, and brings 38 crates.

use std::{mem, rc::Rc};

const MAX_DEPTH: usize = 16;
/// Tokens and pieces of words. What follows them is not read.
const MAX_PARTS: usize = 50_000;

/// Each comes before those that begin it.
const OPERATORS: [&str; 24] = [
    "<<<", "<<-", "&>>", ";;&", "<<", ">>", "&&", "||", ";;", ";&", "|&", "&>", ">&", "<&", "<>",
    ">|", "<", ">", "&", "|", ";", "(", ")", "\n",
];

pub(super) enum Token {
    Operator(&'static str),
    Word(Vec<Piece>),
}

pub(super) enum Piece {
    Bare(String),
    Quoted(String),
    Variable {
        name: String,
        default: Option<String>,
        quoted: bool,
    },
    Substitution(Rc<[Token]>),
    /// Arithmetic, or an expansion whose value is not worked out.
    Unknown,
}

pub(super) fn tokens(text: &str) -> Rc<[Token]> {
    Lexer { rest: text, depth: 0, parts: 0, documents: Vec::new() }.script(None).into()
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The text of a word that has no quotes or expansions.
pub(super) fn bare(word: &[Piece]) -> Option<&str> {
    match word {
        [Piece::Bare(text)] => Some(text),
        _ => None,
    }
}

struct Lexer<'a> {
    rest: &'a str,
    depth: usize,
    parts: usize,
    /// The here-documents that start on the next line: the end tag, and whether tabs may lead it.
    documents: Vec<(String, bool)>,
}

impl<'a> Lexer<'a> {
    /// Reads up to and over `closer`.
    fn script(&mut self, closer: Option<char>) -> Vec<Token> {
        let (mut tokens, mut parentheses, mut in_test) = (Vec::new(), 0usize, false);
        while self.has_more() {
            self.take_while(|c| c == ' ' || c == '\t');
            if parentheses == 0 && closer.is_some_and(|closer| self.eat_char(closer)) {
                break;
            } else if self.eat("\\\n") {
            } else if self.eat("#") {
                self.take_while(|c| c != '\n');
            } else if self.eat("((") {
                self.skip_nested('(', ')', 2);
                tokens.push(Token::Word(vec![Piece::Unknown]));
            } else if let Some(operator) = OPERATORS.into_iter().find(|text| self.eat(text)) {
                match operator {
                    "(" => parentheses += 1,
                    ")" => parentheses = parentheses.saturating_sub(1),
                    "\n" => self.skip_documents(),
                    "<<" | "<<-" => {
                        self.expect_document(operator == "<<-");
                        continue;
                    }
                    _ => {}
                }
                // Without its operators, `[[ … ]]` reads as a simple command.
                tokens.extend((!in_test).then_some(Token::Operator(operator)));
            } else {
                let word = self.word(closer == Some('`'));
                match bare(&word) {
                    Some("[[") => in_test = true,
                    Some("]]") => in_test = false,
                    Some(fd) if fd.parse::<u32>().is_ok() && self.rest.starts_with(['<', '>']) => {
                        continue;
                    }
                    _ => {}
                }
                tokens.extend((!word.is_empty()).then_some(Token::Word(word)));
            }
        }
        tokens
    }

    fn word(&mut self, in_backquotes: bool) -> Vec<Piece> {
        let (mut pieces, mut quoted) = (Vec::new(), false);
        while self.has_more() {
            let special = if quoted { "\"\\$`" } else { "\"\\$`' \t\n;&|<>()" };
            let text = self.take_while(|c| !special.contains(c)).to_owned();
            if !text.is_empty() {
                pieces.push(if quoted { Piece::Quoted(text) } else { Piece::Bare(text) });
            } else if self.eat("\"") {
                quoted = !quoted;
                pieces.push(Piece::Quoted(String::new()));
            } else if self.eat("'") {
                pieces.push(Piece::Quoted(self.take_while(|c| c != '\'').to_owned()));
                self.eat("'");
            } else if self.eat("\\\n") {
            } else if self.eat("\\") {
                let stays = quoted && !self.rest.starts_with(['"', '\\', '$', '`']);
                pieces.push(Piece::Quoted(if stays { '\\' } else { self.next() }.into()));
            } else if self.eat("$") {
                pieces.push(self.expansion(quoted));
            } else if !in_backquotes && self.eat("`") {
                pieces.push(self.substitution('`'));
            } else {
                break;
            }
        }
        pieces
    }

    /// What follows a `$`.
    fn expansion(&mut self, quoted: bool) -> Piece {
        if self.eat("((") {
            self.skip_nested('(', ')', 2);
            Piece::Unknown
        } else if self.eat("(") {
            self.substitution(')')
        } else if self.eat("{") {
            let name = self.take_while(is_name_char).to_owned();
            let operation = self.skip_nested('{', '}', 1);
            let default = operation.strip_prefix(":-").filter(|text| !text.contains(['$', '`']));
            if default.is_none() && !operation.is_empty() {
                return Piece::Unknown;
            }
            let default = default.map(|text| text.replace(['"', '\''], ""));
            Piece::Variable { name, default, quoted }
        } else if !quoted && self.eat("'") {
            let mut escaped = false;
            let text = self.take_while(|c| {
                let was_escaped = mem::take(&mut escaped);
                escaped = !was_escaped && c == '\\';
                was_escaped || c != '\''
            });
            self.eat("'");
            if text.contains('\\') { Piece::Unknown } else { Piece::Quoted(text.to_owned()) }
        } else if ['@', '*', '#', '?', '$', '!'].into_iter().any(|c| self.eat_char(c)) {
            Piece::Unknown
        } else {
            match self.take_while(is_name_char) {
                "" => Piece::Quoted("$".to_owned()),
                name => Piece::Variable { name: name.to_owned(), default: None, quoted },
            }
        }
    }

    fn substitution(&mut self, closer: char) -> Piece {
        if self.depth == MAX_DEPTH {
            self.skip_nested('(', closer, 1);
            return Piece::Unknown;
        }
        self.depth += 1;
        let tokens = self.script(Some(closer));
        self.depth -= 1;
        Piece::Substitution(tokens.into())
    }

    fn expect_document(&mut self, tabs: bool) {
        self.take_while(|c| c == ' ' || c == '\t');
        let mut quoted = false;
        let tag = self.take_while(|c| {
            quoted ^= c == '\'' || c == '"';
            quoted || !" \t\n;&|<>()".contains(c)
        });
        self.documents.push((tag.replace(['\'', '"', '\\'], ""), tabs));
    }

    fn skip_documents(&mut self) {
        for (tag, tabs) in mem::take(&mut self.documents) {
            while !self.rest.is_empty() {
                let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
                self.rest = rest;
                if tag == if tabs { line.trim_start_matches('\t') } else { line } {
                    break;
                }
            }
        }
    }

    /// Passes the closer that brings `open` to zero, and returns the text before it.
    fn skip_nested(&mut self, opener: char, closer: char, mut open: usize) -> &'a str {
        let inside = self.take_while(|c| {
            open = open + usize::from(c == opener) - usize::from(c == closer);
            open > 0
        });
        self.eat_char(closer);
        inside
    }

    fn has_more(&mut self) -> bool {
        self.parts += 1;
        self.parts <= MAX_PARTS && !self.rest.is_empty()
    }

    fn take_while(&mut self, mut wanted: impl FnMut(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn next(&mut self) -> char {
        let c = self.rest.chars().next().unwrap_or('\\');
        self.eat_char(c);
        c
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn eat_char(&mut self, c: char) -> bool {
        self.eat(c.encode_utf8(&mut [0; 4]))
    }
}
