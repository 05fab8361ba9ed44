//! What each file was like when this session last read or wrote it.

use std::{
    collections::HashMap,
    fs::Metadata,
    hash::{BuildHasher, RandomState},
    mem,
    os::unix::fs::MetadataExt,
    path::Path,
};

use parking_lot::Mutex;

/// At least this many files are remembered, and at most twice as many.
const GENERATION: usize = 10_000;

/// How much the session knows of a file's present content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Knowledge {
    Whole,
    Part,
    Outdated,
}

#[derive(Default)]
pub(super) struct ReadHistory {
    hasher: RandomState,
    /// The newer generation and the older, from a path's hash to its version's.
    generations: Mutex<[HashMap<u64, (u64, Knowledge)>; 2]>,
}

impl ReadHistory {
    pub(super) fn note(&self, real_path: &Path, metadata: &Metadata, knowledge: Knowledge) {
        let mut generations = self.generations.lock();
        let [newer, older] = &mut *generations;
        if newer.len() >= GENERATION {
            *older = mem::take(newer);
        }
        newer.insert(self.hasher.hash_one(real_path), (self.version(metadata), knowledge));
    }

    /// `None` for a file that the session has not met.
    pub(super) fn knowledge(&self, real_path: &Path, metadata: &Metadata) -> Option<Knowledge> {
        let key = self.hasher.hash_one(real_path);
        let generations = self.generations.lock();
        let &(version, knowledge) = generations.iter().find_map(|files| files.get(&key))?;
        Some(if version == self.version(metadata) { knowledge } else { Knowledge::Outdated })
    }

    fn version(&self, metadata: &Metadata) -> u64 {
        self.hasher.hash_one((metadata.ino(), metadata.len(), metadata.modified().ok()))
    }
}
