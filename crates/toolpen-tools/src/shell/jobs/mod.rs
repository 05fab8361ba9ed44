//! The session's background jobs.

mod input;
mod job;
mod patterns;

use std::sync::Arc;

use parking_lot::Mutex;
use toolpen_sandbox::process::SpawnError;

pub(crate) use self::{
    job::{Explainer, Job, Launch, Progress},
    patterns::check_patterns,
};

const MAX_RUNNING: usize = 32;
const MAX_REMEMBERED: usize = 64;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(
        "{MAX_RUNNING} background jobs are running, which is the limit; \
         wait for one or kill one with the process tool"
    )]
    TooMany,
    #[error(transparent)]
    Spawn(#[from] SpawnError),
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<Vec<Arc<Job>>>);

impl Jobs {
    pub(crate) fn start(&self, launch: Launch) -> Result<Arc<Job>, StartError> {
        let mut jobs = self.0.lock();
        if jobs.iter().filter(|job| job.is_running()).count() >= MAX_RUNNING {
            return Err(StartError::TooMany);
        }
        let job = Job::start(launch)?;
        if jobs.len() >= MAX_REMEMBERED
            && let Some(oldest) = jobs.iter().position(|job| !job.is_running())
        {
            jobs.remove(oldest);
        }
        jobs.push(Arc::clone(&job));
        Ok(job)
    }

    pub(crate) fn find(&self, id: &str) -> Option<Arc<Job>> {
        self.0.lock().iter().find(|job| job.id == id).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Job>> {
        self.0.lock().clone()
    }
}
