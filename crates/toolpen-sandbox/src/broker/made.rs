//! The files under a built-in rule that the session's commands made themselves.
//!
//! Such a rule guards what is the user's. It is waived for these, or `cp .env.example .env` would
//! lock the agent out of its own file, and `git init` would fail half-way.

use std::{
    collections::{HashMap, HashSet},
    sync::Mutex,
};

use super::{
    handle::{Handle, Identity},
    lock,
};

/// Each costs a descriptor. Past this, a new one is hidden as the user's are.
const MAX_SECRETS: usize = 200;

#[derive(Default)]
pub(super) struct MadeFiles(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each is held open, so that no file of the user's can get its inode.
    secrets: HashMap<Identity, Handle>,
    protected: HashSet<Identity>,
    calls: usize,
}

impl MadeFiles {
    pub(super) fn has_secret(&self, file: &Handle) -> bool {
        lock(&self.0).secrets.contains_key(&file.identity())
    }

    pub(super) fn has_protected(&self, file: &Handle) -> bool {
        lock(&self.0).protected.contains(&file.identity())
    }

    pub(super) fn add_secret(&self, file: &Handle) {
        let secrets = &mut lock(&self.0).secrets;
        if secrets.len() >= MAX_SECRETS {
            secrets.retain(|_, held| held.renewed().is_ok_and(|now| !now.is_deleted()));
        }
        if let (true, Ok(held)) = (secrets.len() < MAX_SECRETS, file.renewed()) {
            secrets.insert(file.identity(), held);
        }
    }

    pub(super) fn add_protected(&self, file: &Handle) {
        lock(&self.0).protected.insert(file.identity());
    }

    /// A secret that has changed since the last call may now hold the user's values.
    pub(super) fn begin_call(&self) {
        let mut state = lock(&self.0);
        if state.calls == 0 {
            let changed = |file: &Handle| {
                (file.status.stx_ctime.tv_sec, file.status.stx_ctime.tv_nsec, file.status.stx_size)
            };
            state
                .secrets
                .retain(|_, held| held.renewed().is_ok_and(|now| changed(&now) == changed(held)));
        }
        state.calls += 1;
    }

    pub(super) fn end_call(&self) {
        let mut state = lock(&self.0);
        state.calls = state.calls.saturating_sub(1);
        state
            .secrets
            .retain(|_, held| held.renewed().map(|now| *held = now).is_ok() && !held.is_deleted());
    }
}
