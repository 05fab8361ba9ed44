//! Follows a script's structure, so that each command is seen in its own directory.

use std::rc::Rc;

use super::{
    Use, Walker,
    grammar::{self, Command, Compound, Item, List, Word},
    lexer::{Token, bare},
    patterns::{escape, has_wildcard, unescape},
};

const MAX_ROUNDS: usize = 64;
const KEYWORDS: [&str; 9] = ["!", "{", "do", "elif", "else", "if", "then", "until", "while"];

type Tokens = Rc<[Token]>;

/// A function's body, and the tokens that its words refer to.
pub(super) type Function = (Rc<Command>, Tokens);

impl Walker<'_> {
    pub(super) fn script(&mut self, tokens: &Tokens) {
        if !self.spend(tokens.len() / 2) {
            return;
        }
        self.deeper(|walker| match grammar::parse(tokens) {
            Some(list) => walker.list(&list, tokens),
            None => walker.plain_words(tokens),
        });
    }

    /// Without a syntax tree, each run of words between operators passes for a command.
    fn plain_words(&mut self, tokens: &[Token]) {
        let (mut words, mut redirection) = (Vec::new(), None);
        for token in tokens {
            match token {
                Token::Operator(text) if text.contains(['<', '>']) => redirection = Some(*text),
                Token::Operator(_) => {
                    redirection = None;
                    self.run(&std::mem::take(&mut words));
                }
                Token::Word(word) => {
                    let is_keyword = bare(word).is_some_and(|text| KEYWORDS.contains(&text));
                    let patterns = self.expand_pieces(word);
                    match redirection.take() {
                        Some(operator) => self.redirection(operator, patterns),
                        None if is_keyword && words.is_empty() => {}
                        None => words.extend(patterns),
                    }
                }
            }
        }
        self.run(&words);
    }

    fn list(&mut self, list: &List, tokens: &Tokens) {
        for chain in list {
            let follow = |walker: &mut Self| {
                let outer = walker.scope.cwd_if_cd_failed.take();
                chain.pipelines.iter().for_each(|pipeline| walker.pipeline(pipeline, tokens));
                if let Some(cwd) = std::mem::replace(&mut walker.scope.cwd_if_cd_failed, outer) {
                    walker.scope.cwd = cwd;
                }
            };
            if chain.is_background { self.in_subshell(follow) } else { follow(self) }
        }
    }

    fn pipeline(&mut self, stages: &[Command], tokens: &Tokens) {
        match stages {
            [only] => self.command(only, tokens),
            _ => {
                for stage in stages {
                    self.in_subshell(|walker| walker.command(stage, tokens));
                }
            }
        }
    }

    fn command(&mut self, command: &Command, tokens: &Tokens) {
        match command {
            _ if !self.spend(1) => {}
            Command::Simple(items) => {
                let words = self.items(items, tokens);
                self.run(&words);
            }
            Command::Compound(compound, redirections) => {
                self.items(redirections, tokens);
                self.compound(compound, tokens);
            }
            Command::Function(name, body) => {
                let name = self.expand(*name, tokens).concat();
                self.functions.insert(name, (body.clone(), tokens.clone()));
            }
        }
    }

    /// False if the script has defined no such function.
    pub(super) fn call_function(&mut self, name: &str, arguments: &[String]) -> bool {
        // It is out of the table while it runs, which ends recursion.
        let Some((name, function)) = self.functions.remove_entry(name) else { return false };
        let positional = std::iter::once(&name).chain(arguments).cloned().collect();
        let outer = std::mem::replace(&mut self.scope.positional, positional);
        self.command(&function.0, &function.1);
        self.scope.positional = outer;
        self.functions.insert(name, function);
        // The body may pass them on in ways that are not followed, such as "$@".
        arguments.iter().filter(|word| word.contains('/')).for_each(|w| self.note(w, Use::Named));
        true
    }

    fn compound(&mut self, compound: &Compound, tokens: &Tokens) {
        self.deeper(|walker| match compound {
            Compound::Group(list) => walker.list(list, tokens),
            Compound::Subshell(list) => walker.subshell(list, tokens),
            Compound::For { variable, values, body } => {
                walker.for_each(*variable, values, body, tokens);
            }
            Compound::If { first, others } => {
                let before = walker.scope.cwd.clone();
                walker.list(first, tokens);
                for branch in others {
                    walker.in_subshell(|walker| {
                        walker.scope.cwd.clone_from(&before);
                        walker.list(branch, tokens);
                    });
                }
            }
            Compound::Case { subject, bodies } => {
                walker.expand(*subject, tokens);
                bodies.iter().for_each(|body| walker.subshell(body, tokens));
            }
        });
    }

    fn subshell(&mut self, list: &List, tokens: &Tokens) {
        self.in_subshell(|walker| walker.deeper(|walker| walker.list(list, tokens)));
    }

    fn for_each(&mut self, variable: Word, words: &[Word], body: &List, tokens: &Tokens) {
        let (name, mut values) = (self.expand(variable, tokens).concat(), Vec::new());
        for word in words {
            for pattern in self.expand(*word, tokens) {
                if has_wildcard(&pattern) {
                    let paths = self.paths(&pattern);
                    paths.iter().for_each(|path| self.touches.add(path, Use::Named));
                    values.extend(paths.iter().map(|path| escape(&path.to_string_lossy())));
                } else {
                    values.push(pattern);
                }
            }
        }
        if values.is_empty() {
            values.push(super::patterns::UNKNOWN.into());
        }
        for value in values.iter().take(MAX_ROUNDS) {
            if !self.spend(1) {
                break;
            }
            self.set(&name, &unescape(value));
            self.list(body, tokens);
        }
    }

    /// Follows the redirections and substitutions, and returns the words.
    fn items(&mut self, items: &[Item], tokens: &Tokens) -> Vec<String> {
        let mut words = Vec::new();
        for item in items {
            match item {
                Item::Word(word) => words.extend(self.expand(*word, tokens)),
                Item::Redirection(operator, word) => {
                    let patterns = self.expand(*word, tokens);
                    self.redirection(operator, patterns);
                }
                Item::ProcessSubstitution(list) => self.subshell(list, tokens),
            }
        }
        words
    }

    fn redirection(&mut self, operator: &str, mut patterns: Vec<String>) {
        match operator {
            "<<<" | "<&" => {}
            "<" => self.note_all(&patterns, Use::Named),
            _ => {
                let is_descriptor = |it: &str| it.chars().all(|c| c == '-' || c.is_ascii_digit());
                patterns.retain(|file| operator != ">&" || !is_descriptor(file));
                self.note_all(&patterns, Use::Written);
            }
        }
    }

    fn expand(&mut self, word: Word, tokens: &[Token]) -> Vec<String> {
        match &tokens[word] {
            Token::Word(pieces) => self.expand_pieces(pieces),
            Token::Operator(_) => Vec::new(),
        }
    }
}
