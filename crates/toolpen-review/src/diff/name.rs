//! Sets of names: whether two can meet, whether one holds another, and a member.
//!
//! Where it cannot tell, it says that they may meet, and that neither holds the other.

use toolpen_policy::internals::{SPECIAL, Segment};

/// How many different examples of one glob are worth trying.
pub(super) const VARIANTS: usize = 6;
const FILLERS: [&str; VARIANTS] = ["example", "x", "", "0", "Q_q", "other.txt"];

/// The names that one literal or glob matches.
#[derive(Clone, Copy)]
pub(super) struct Term<'p> {
    text: &'p str,
    glob: Option<&'p Segment>,
    any_case: bool,
}

impl<'p> Term<'p> {
    pub(super) fn literal(text: &'p str, any_case: bool) -> Self {
        Self { text, glob: None, any_case }
    }

    pub(super) fn of(segment: &'p Segment, any_case: bool) -> Self {
        let text = segment.text();
        Self { text, glob: text.contains(['*', '?', '[', '{', '\\']).then_some(segment), any_case }
    }

    pub(super) fn is_one_name(self) -> bool {
        self.glob.is_none() && !self.any_case
    }

    pub(super) fn matches(self, name: &str) -> bool {
        match self.glob {
            Some(glob) => glob.matches(name.as_bytes(), self.any_case),
            None if self.any_case => self.text.eq_ignore_ascii_case(name),
            None => self.text == name,
        }
    }

    /// What every match starts and ends with.
    pub(super) fn ends(self) -> (&'p str, &'p str) {
        let mut pieces = self.text.split(|c| self.glob.is_some() && SPECIAL.contains(&c));
        let head = pieces.next().unwrap_or_default();
        (head, pieces.next_back().unwrap_or(head))
    }

    fn is_one_star(self) -> bool {
        self.glob.is_some() && self.text.matches(SPECIAL).eq(["*"])
    }

    pub(super) fn may_meet(self, other: Self) -> bool {
        if self.is_one_name() {
            return other.matches(self.text);
        }
        if other.is_one_name() {
            return self.matches(other.text);
        }
        if self.glob.is_none() && other.glob.is_none() {
            return self.text.eq_ignore_ascii_case(other.text);
        }
        let any_case = self.any_case || other.any_case;
        let same = |(a, b): (u8, u8)| a == b || (any_case && a.eq_ignore_ascii_case(&b));
        let (ours, theirs) = (self.ends(), other.ends());
        ours.0.bytes().zip(theirs.0.bytes()).all(same)
            && ours.1.bytes().rev().zip(theirs.1.bytes().rev()).all(same)
    }

    pub(super) fn holds(self, inner: Self) -> bool {
        if inner.is_one_name() {
            return self.matches(inner.text);
        }
        if inner.any_case && !self.any_case {
            return self.glob.is_some() && self.text == "*";
        }
        if inner.glob.is_none() {
            return (self.glob.is_none() || self.is_one_star()) && self.matches(inner.text);
        }
        let (ours, theirs) = (self.ends(), inner.ends());
        let is_same = self.glob.is_some() && self.text == inner.text;
        (is_same && self.any_case == inner.any_case)
            || (self.is_one_star() && theirs.0.starts_with(ours.0) && theirs.1.ends_with(ours.1))
    }

    /// A name that is likely to match.
    pub(super) fn guess(self, variant: usize) -> String {
        if self.glob.is_none() {
            let shouts = self.any_case && variant == VARIANTS - 1;
            return if shouts { self.text.to_ascii_uppercase() } else { self.text.to_owned() };
        }
        let mut chosen = String::new();
        let mut rest = self.text;
        while let Some((before, after)) = rest.split_once('{')
            && let Some((choices, after)) = after.split_once('}')
        {
            chosen.extend([before, choices.split(',').cycle().nth(variant).unwrap_or_default()]);
            rest = after;
        }
        chosen.push_str(rest);
        let (mut name, mut chars) = (String::new(), chosen.chars());
        while let Some(next) = chars.next() {
            match next {
                '*' => name.push_str(FILLERS[variant]),
                '?' => name.extend(FILLERS[variant].chars().chain(['z']).next()),
                '\\' => name.extend(chars.next()),
                '[' => {
                    let class: String = chars.by_ref().take_while(|c| *c != ']').collect();
                    let members = if class.starts_with(['!', '^']) { "x0_" } else { &class };
                    name.extend(members.replace('-', "").chars().cycle().nth(variant));
                }
                _ => name.push(next),
            }
        }
        name
    }
}

/// A file name that all of `terms` match.
pub(super) fn common_name(terms: &[Term<'_>], variant: usize) -> Option<String> {
    let head = terms.iter().map(|term| term.ends().0).max_by_key(|it| it.len())?;
    let tail = terms.iter().map(|term| term.ends().1).max_by_key(|it| it.len())?;
    let joined = format!("{head}{}{tail}", FILLERS[variant]);
    let variants = (variant..VARIANTS).chain(0..variant);
    let guesses = variants.flat_map(|variant| terms.iter().map(move |term| term.guess(variant)));
    guesses.chain([joined]).find(|name| {
        !matches!(name.as_str(), "" | "." | "..")
            && !name.contains('/')
            && terms.iter().all(|term| term.matches(name))
    })
}
