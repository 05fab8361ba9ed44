//! Parses tokens into as much of bash's structure as decides a command's directory.
//!
//! It never backtracks, so its time is linear. A word is kept as its index among the tokens.

use std::rc::Rc;

use super::lexer::{Token, bare};

const MAX_NESTING: usize = 24;
/// Where a command could start, each of these ends a list.
const CLOSERS: [&str; 12] =
    [")", "}", ";;", ";&", ";;&", "do", "done", "elif", "else", "esac", "fi", "then"];

pub(super) type Word = usize;
pub(super) type List = Vec<Chain>;

/// Pipelines that `&&` and `||` join.
pub(super) struct Chain {
    pub pipelines: Vec<Vec<Command>>,
    pub is_background: bool,
}

pub(super) enum Command {
    Simple(Vec<Item>),
    /// With its redirections.
    Compound(Compound, Vec<Item>),
    Function(Word, Rc<Command>),
}

pub(super) enum Compound {
    /// A `while` loop too, since it is followed once.
    Group(List),
    Subshell(List),
    For {
        variable: Word,
        values: Vec<Word>,
        body: List,
    },
    /// Each branch with its condition.
    If {
        first: List,
        others: Vec<List>,
    },
    Case {
        subject: Word,
        bodies: Vec<List>,
    },
}

pub(super) enum Item {
    Word(Word),
    Redirection(&'static str, Word),
    ProcessSubstitution(List),
}

/// `None` for what is not bash, or nests too deeply.
pub(super) fn parse(tokens: &[Token]) -> Option<List> {
    let mut parser = Parser { tokens, at: 0, depth: 0 };
    parser.list().filter(|_| parser.at == tokens.len())
}

struct Parser<'a> {
    tokens: &'a [Token],
    at: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn list(&mut self) -> Option<List> {
        let mut list = Vec::new();
        loop {
            self.skip_lines();
            if self.at == self.tokens.len() || CLOSERS.contains(&self.peek(0)) {
                return Some(list);
            }
            let pipelines = self.joined(["&&", "||"], Self::pipeline)?;
            list.push(Chain { pipelines, is_background: !self.eat(";") && self.eat("&") });
        }
    }

    fn list_until(&mut self, closer: &str) -> Option<List> {
        self.list().filter(|_| self.eat(closer))
    }

    fn pipeline(&mut self) -> Option<Vec<Command>> {
        while self.eat("!") || self.eat("time") || self.eat("-p") {}
        self.joined(["|", "|&"], Self::command)
    }

    fn joined<T>(&mut self, by: [&str; 2], part: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut parts = vec![part(self)?];
        while by.iter().any(|operator| self.eat(operator)) {
            self.skip_lines();
            parts.push(part(self)?);
        }
        Some(parts)
    }

    fn nested<T>(&mut self, part: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth = Some(self.depth + 1).filter(|depth| *depth <= MAX_NESTING)?;
        part(self).inspect(|_| self.depth -= 1)
    }

    fn command(&mut self) -> Option<Command> {
        let opener = self.peek(0);
        Some(if ["{", "(", "case", "for", "if", "until", "while"].contains(&opener) {
            self.at += 1;
            Command::Compound(self.nested(|it| it.compound(opener))?, self.items(false)?)
        } else if self.eat("function") || (self.peek(1), self.peek(2)) == ("(", ")") {
            let name = self.word()?;
            self.at += if (self.peek(0), self.peek(1)) == ("(", ")") { 2 } else { 0 };
            self.skip_lines();
            Command::Function(name, self.nested(Self::command)?.into())
        } else {
            Command::Simple(self.items(true).filter(|items| !items.is_empty())?)
        })
    }

    fn compound(&mut self, opener: &str) -> Option<Compound> {
        Some(match opener {
            "{" => Compound::Group(self.list_until("}")?),
            "(" => Compound::Subshell(self.list_until(")")?),
            "case" => self.case()?,
            "for" => {
                let variable = self.word()?;
                self.skip_lines();
                let has_values = self.eat("in");
                let values = std::iter::from_fn(|| has_values.then(|| self.word())?).collect();
                self.eat(";");
                Compound::For { variable, values, body: self.two_lists("do", "done")? }
            }
            "if" => {
                let (first, mut others) = (self.two_lists("then", "")?, Vec::new());
                while self.eat("elif") {
                    others.push(self.two_lists("then", "")?);
                }
                if self.eat("else") {
                    others.push(self.list()?);
                }
                self.eat("fi").then_some(Compound::If { first, others })?
            }
            _ => Compound::Group(self.two_lists("do", "done")?),
        })
    }

    /// A condition and a body, as one list. An empty `closer` is left to the caller.
    fn two_lists(&mut self, between: &str, closer: &str) -> Option<List> {
        let mut list = self.list_until(between)?;
        list.extend(self.list()?);
        (closer.is_empty() || self.eat(closer)).then_some(list)
    }

    fn case(&mut self) -> Option<Compound> {
        let (subject, mut bodies) = (self.word()?, Vec::new());
        self.skip_lines();
        self.eat("in").then_some(())?;
        loop {
            self.skip_lines();
            if self.eat("esac") {
                return Some(Compound::Case { subject, bodies });
            }
            self.eat("(");
            while self.word().is_some() && self.eat("|") {}
            bodies.push(self.eat(")").then(|| self.list())??);
            let _ = self.eat(";;") || self.eat(";&") || self.eat(";;&");
        }
    }

    fn items(&mut self, takes_words: bool) -> Option<Vec<Item>> {
        let mut items = Vec::new();
        loop {
            match self.tokens.get(self.at) {
                Some(Token::Word(_)) if takes_words => items.push(Item::Word(self.word()?)),
                Some(&Token::Operator(operator)) if operator.contains(['<', '>']) => {
                    self.at += 1;
                    if self.eat("(") {
                        items
                            .push(Item::ProcessSubstitution(self.nested(|it| it.list_until(")"))?));
                    } else if self.peek(1) != "(" || !matches!(self.peek(0), "<" | ">") {
                        items.push(Item::Redirection(operator, self.word()?));
                    }
                }
                _ => return Some(items),
            }
        }
    }

    fn word(&mut self) -> Option<Word> {
        let word = matches!(self.tokens.get(self.at)?, Token::Word(_)).then_some(self.at)?;
        self.at += 1;
        Some(word)
    }

    /// The text of an operator or a bare word, and otherwise nothing.
    fn peek(&self, ahead: usize) -> &'a str {
        match self.tokens.get(self.at + ahead) {
            Some(Token::Operator(text)) => text,
            Some(Token::Word(pieces)) => bare(pieces).unwrap_or_default(),
            None => "",
        }
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.peek(0) == text;
        self.at += usize::from(is_next);
        is_next
    }

    fn skip_lines(&mut self) {
        while self.eat("\n") {}
    }
}
