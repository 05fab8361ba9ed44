//! Finds the few of many globs that could match some names, by how those names start and end.

use std::collections::{BTreeMap, HashMap};

const MAX_KEY_BYTES: usize = 24;
const MAX_KEYS: usize = 3;

/// What a name starts with, and what it ends with. A known name is both.
pub(crate) type Ends<'a> = (&'a str, &'a str);

/// Each item is filed under one key that a match must show. Letter case is ignored.
#[derive(Default)]
pub(crate) struct GlobIndex {
    /// By starts, and by reversed ends.
    filed: [Trie; 2],
    unkeyed: Vec<usize>,
}

#[derive(Default)]
struct Trie {
    places: Vec<usize>,
    longer: BTreeMap<u8, Trie>,
}

impl Trie {
    fn file(&mut self, key: &[u8], place: usize) {
        key.iter()
            .fold(self, |node, byte| node.longer.entry(*byte).or_default())
            .places
            .push(place);
    }

    /// Adds what is filed under each start of `bytes`.
    fn collect(&self, bytes: impl Iterator<Item = u8>, found: &mut Vec<usize>) {
        let mut node = self;
        for byte in bytes {
            let Some(next) = node.longer.get(&byte.to_ascii_lowercase()) else { return };
            found.extend_from_slice(&next.places);
            node = next;
        }
    }
}

impl GlobIndex {
    /// Each item comes with the ends of names that every match of it has.
    pub(crate) fn new<'a>(items: impl Iterator<Item = Vec<Ends<'a>>>) -> Self {
        let of_item = |ends: Vec<Ends<'_>>| -> Vec<_> {
            // The first names are mostly those of the workspace, which every item has.
            let all = ends.into_iter().rev().flat_map(|ends| keys(ends).into_iter().enumerate());
            all.filter(|(_, key)| !key.is_empty()).take(MAX_KEYS).collect()
        };
        let items: Vec<_> = items.map(of_item).collect();
        let mut uses: HashMap<_, usize> = HashMap::new();
        items.iter().flatten().for_each(|key| *uses.entry(key).or_default() += 1);
        let mut index = Self::default();
        for (place, own) in items.iter().enumerate() {
            match own.iter().min_by_key(|key| uses[key]) {
                Some((side, key)) => index.filed[*side].file(key, place),
                None => index.unkeyed.push(place),
            }
        }
        index
    }

    /// The places, in order, of all items but those that surely do not match these names.
    pub(crate) fn candidates<'a>(&self, names: impl Iterator<Item = Ends<'a>>) -> Vec<usize> {
        let mut found = self.unkeyed.clone();
        for (head, tail) in names {
            self.filed[0].collect(head.bytes(), &mut found);
            self.filed[1].collect(tail.bytes().rev(), &mut found);
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

fn keys((head, tail): Ends<'_>) -> [Vec<u8>; 2] {
    let (head, tail) = (head.as_bytes(), tail.as_bytes());
    let mut end = tail[tail.len().saturating_sub(MAX_KEY_BYTES)..].to_ascii_lowercase();
    end.reverse();
    [head[..head.len().min(MAX_KEY_BYTES)].to_ascii_lowercase(), end]
}
