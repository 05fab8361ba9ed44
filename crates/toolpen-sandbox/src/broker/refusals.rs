//! What the broker has refused one command, kept for the result's `blocked`.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use toolpen_policy::Access;

use super::{filter::Scope, lock};

/// Most are harmless probes, and the one that stopped a command is among the last.
const KEPT: usize = 256;

/// One call that the broker refused, or answered with a stand-in.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Refused {
    /// The policy does not allow it.
    File {
        /// What was tried.
        access: Access,
        /// The path that the policy judged.
        path: PathBuf,
        /// Whether that is a folder.
        is_folder: bool,
        /// The path as the command gave it.
        given: PathBuf,
        /// What the command got.
        effect: Effect,
    },
    /// A change to a repository's settings that is not known to be harmless.
    GitSetting {
        /// The file of those settings.
        path: PathBuf,
        /// The key that was set or removed.
        key: String,
    },
    /// A connection to an address that is not the session's.
    Connection(SocketAddr),
    /// A program or folder that only the mirror has, where the kernel cannot find it by `path`.
    OnlyMirrored {
        /// The path that was tried.
        path: PathBuf,
        /// The path that works.
        real_path: PathBuf,
    },
}

/// What a command got in place of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// "No such file", for a path outside the grants. It may not exist at all.
    Missing,
    /// Other content.
    StandIn,
    /// An error.
    Failed,
}

/// The refusals of one command and all that it starts.
#[derive(Clone)]
pub struct Refusals {
    kept: Arc<Mutex<VecDeque<Refused>>>,
    scope: Scope,
}

impl Refusals {
    pub(super) fn new(scope: Scope) -> Self {
        Self { kept: Arc::default(), scope }
    }

    /// Whether the broker judges each of the command's files. If not, mounts refuse them unseen.
    pub fn are_complete(&self) -> bool {
        self.scope != Scope::BesideMounts
    }

    /// The latest ones, oldest first, each once.
    pub fn list(&self) -> Vec<Refused> {
        lock(&self.kept).iter().cloned().collect()
    }

    pub(super) fn add(&self, refused: Refused) {
        let mut kept = lock(&self.kept);
        kept.retain(|earlier| *earlier != refused);
        if kept.len() == KEPT {
            let is_probe =
                |it: &Refused| matches!(it, Refused::File { effect: Effect::Missing, .. });
            let oldest = kept.iter().position(is_probe).unwrap_or(0);
            kept.remove(oldest);
        }
        kept.push_back(refused);
    }
}
