//! The worker's side of its talk with the keeper.

use std::{
    io,
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
    sync::{Arc, Mutex},
    thread,
};

use toolpen_policy::text::tell;

use super::{
    SettingsRecorder, fallback_reaper,
    messages::{HiddenKeys, Reply, Request},
};
use crate::{
    broker::{self, TemporaryJournal},
    frame, lock,
};

/// The worker's socket to its keeper.
pub struct Keeper {
    socket: Arc<Mutex<UnixStream>>,
    has_fallback_reaper: bool,
    hidden_keys: Mutex<Arc<HiddenKeys>>,
}

impl Keeper {
    pub(crate) fn greet(stream: UnixStream, scratch: &Path) -> io::Result<Self> {
        frame::write(&stream, &scratch)?;
        Ok(Self {
            socket: Mutex::new(stream).into(),
            has_fallback_reaper: false,
            hidden_keys: Mutex::default(),
        })
    }

    pub(crate) fn settings_recorder(&self) -> SettingsRecorder {
        SettingsRecorder(Arc::clone(&self.socket))
    }

    pub(crate) fn wait_for_release(&self) -> io::Result<()> {
        frame::read(&*lock(&self.socket))
    }

    /// For a worker without a pid namespace, whose commands would outlive a killed keeper.
    pub(crate) fn start_fallback_reaper(
        &mut self,
        scratch: &Path,
        temporary: Option<Arc<TemporaryJournal>>,
    ) -> io::Result<()> {
        let socket = lock(&self.socket).try_clone()?;
        self.has_fallback_reaper = true;
        fallback_reaper::start(socket, scratch.to_owned(), temporary)
    }

    /// Waits until every mask is in place, as they must be before a call runs programs.
    /// Returns the warnings that the keeper has not given yet.
    pub fn begin(&self) -> io::Result<Vec<String>> {
        let Reply { mut warnings, masks_are_complete, locked, removable, .. } =
            self.request(&Request::Begin)?;
        broker::begin_call(locked, removable);
        if !masks_are_complete {
            let backed_up = broker::back_up_masks().inspect_err(|error| tell(&error.to_string()));
            warnings.extend(backed_up?);
        }
        Ok(warnings)
    }

    /// Ends what [`Keeper::begin`] began. Returns the warnings, with what the call has changed.
    pub fn end(&self) -> io::Result<Vec<String>> {
        broker::end_call();
        self.request(&Request::End).map(|reply| reply.warnings)
    }

    /// The masked dotenv files, each with the names of its keys that `reveal` could show.
    pub fn hidden_keys(&self) -> Arc<HiddenKeys> {
        Arc::clone(&lock(&self.hidden_keys))
    }

    fn request(&self, request: &Request) -> io::Result<Reply> {
        let stream = lock(&self.socket);
        let answer = frame::write(&*stream, request).and_then(|()| frame::read(&*stream));
        if answer.is_err() && self.has_fallback_reaper {
            // It ends the process once it has cleaned up, which the caller's exit would cut short.
            let _ = stream.shutdown(Shutdown::Both);
            loop {
                thread::park();
            }
        }
        let mut reply: Reply = answer?;
        if let Some(keys) = reply.hidden_keys.take() {
            *lock(&self.hidden_keys) = keys.into();
        }
        Ok(reply)
    }
}
