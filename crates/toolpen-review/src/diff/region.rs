//! Sets of paths, each with all that is inside it: their overlap, their nesting, and a member.

use std::{cell::Cell, path::PathBuf};

use super::name::{Term, common_name};
use crate::glob_index::Ends;
use toolpen_policy::Rule;

/// Steps for one overlap. Real globs take a few dozen.
const MOST_STEPS: usize = 4096;

#[derive(Clone)]
enum Part<'p> {
    AnyFolders,
    /// One name, which all of these match.
    Name(Vec<Term<'p>>),
}

/// The paths that start with these parts. It never ends in [`Part::AnyFolders`].
#[derive(Clone)]
pub(super) struct Region<'p>(Vec<Part<'p>>);

/// The work that is left, so that no pair of policies makes a comparison slow.
pub(super) struct Budget(Cell<usize>);

impl Budget {
    pub(super) fn new(steps: usize) -> Self {
        Self(Cell::new(steps))
    }

    /// `None` once it has run out.
    pub(super) fn spend(&self, steps: usize) -> Option<()> {
        let left = self.0.get().checked_sub(steps);
        self.0.set(left.unwrap_or(0));
        left.map(drop)
    }
}

impl<'p> Region<'p> {
    pub(super) fn at(path: &'p str, any_case: bool) -> Self {
        let names = path.split('/').filter(|name| !name.is_empty());
        Self(names.map(|name| Part::Name(vec![Term::literal(name, any_case)])).collect())
    }

    /// What `rule` covers: one region for each spelling of its base.
    pub(super) fn of(rule: &'p Rule) -> Vec<Self> {
        let pattern = &rule.pattern;
        let region = |base: &'p String| {
            let mut region = Self::at(base, pattern.any_case);
            region.0.extend(pattern.segments.iter().map(|it| match it.is_any_folders() {
                true => Part::AnyFolders,
                false => Part::Name(vec![Term::of(it, pattern.any_case)]),
            }));
            region
        };
        pattern.bases.iter().map(region).collect()
    }

    /// The paths in here whose own last name is `name`, as the ends of regions.
    pub(super) fn named(&self, name: Term<'p>) -> Vec<Self> {
        let inside = [&self.0[..], &[Part::AnyFolders, Part::Name(vec![name])]].concat();
        let itself = match self.0.split_last() {
            Some((Part::Name(last), above)) => {
                both(last, &[name]).map(|last| [above, &[last]].concat())
            }
            _ => None,
        };
        itself.into_iter().chain([inside]).map(Self).collect()
    }

    /// How names start and end that every path in here has.
    pub(super) fn ends(&self) -> impl Iterator<Item = Ends<'p>> {
        let terms = self.0.iter().flat_map(|part| match part {
            Part::AnyFolders => &[][..],
            Part::Name(terms) => terms,
        });
        terms.map(|term| term.ends())
    }

    /// Whether `name` matches every last name.
    pub(super) fn ends_in(&self, name: Term<'_>) -> bool {
        matches!(self.0.last(), Some(Part::Name(last)) if last.iter().any(|it| name.holds(*it)))
    }

    /// Regions that together hold every path in both, or `None` if that is too much work.
    pub(super) fn overlap(&self, other: &Self, budget: &Budget) -> Option<Vec<Self>> {
        budget.spend(1)?;
        let mut fixed = self.0.iter().zip(&other.0).map_while(|pair| match pair {
            (Part::Name(ours), Part::Name(theirs)) => Some(may_meet(ours, theirs)),
            _ => None,
        });
        if fixed.any(|meets| !meets) {
            return Some(Vec::new());
        }
        let (mut found, own) = (Vec::new(), Budget::new(MOST_STEPS));
        let mut open = vec![(Vec::new(), &self.0[..], &other.0[..])];
        while let Some((mut done, left, right)) = open.pop() {
            own.spend(1)?;
            budget.spend(1 + done.len())?;
            match (left, right) {
                ([], rest) | (rest, []) => found.push(Self([&done[..], rest].concat())),
                ([Part::Name(ours), left @ ..], [Part::Name(theirs), right @ ..]) => {
                    if let Some(name) = both(ours, theirs) {
                        done.push(name);
                        open.push((done, left, right));
                    }
                }
                ([Part::AnyFolders, ..], [Part::AnyFolders, ..]) => {
                    done.push(Part::AnyFolders);
                    open.extend([(done.clone(), left, &right[1..]), (done, &left[1..], right)]);
                }
                (any @ [Part::AnyFolders, ..], [name, rest @ ..])
                | ([name, rest @ ..], any @ [Part::AnyFolders, ..]) => {
                    let named = if matches!(left[0], Part::AnyFolders) { right } else { left };
                    open.push(([&done[..], std::slice::from_ref(name)].concat(), any, rest));
                    open.push((done, &any[1..], named));
                }
            }
        }
        Some(found)
    }

    /// Whether all of `inner` is surely in here.
    pub(super) fn holds(&self, inner: &Self) -> bool {
        let (mut ours, mut theirs, mut retry) = (0, 0, None);
        loop {
            match (self.0.get(ours), inner.0.get(theirs)) {
                (None, _) => return true,
                (_, None) => return false,
                (Some(Part::AnyFolders), _) => {
                    ours += 1;
                    retry = Some((ours, theirs + 1));
                }
                (Some(Part::Name(outer)), Some(Part::Name(inner)))
                    if outer.iter().all(|outer| inner.iter().any(|it| outer.holds(*it))) =>
                {
                    (ours, theirs) = (ours + 1, theirs + 1);
                }
                _ => {
                    let Some(next) = retry else { return false };
                    (ours, theirs) = next;
                    retry = Some((ours, theirs + 1));
                }
            }
        }
    }

    /// A path at the top of the region.
    pub(super) fn example(&self, variant: usize) -> Option<PathBuf> {
        let mut path = PathBuf::from("/");
        for part in &self.0 {
            match part {
                Part::AnyFolders => path.extend(std::iter::repeat_n("folder", variant % 3)),
                Part::Name(terms) => path.push(common_name(terms, variant)?),
            }
        }
        Some(path)
    }
}

fn may_meet(ours: &[Term<'_>], theirs: &[Term<'_>]) -> bool {
    ours.iter().all(|ours| theirs.iter().all(|theirs| ours.may_meet(*theirs)))
}

fn both<'p>(ours: &[Term<'p>], theirs: &[Term<'p>]) -> Option<Part<'p>> {
    let one = ours.iter().chain(theirs).find(|term| term.is_one_name());
    may_meet(ours, theirs)
        .then(|| Part::Name(one.map_or_else(|| [ours, theirs].concat(), |one| vec![*one])))
}
