//! Decides how long to go on reading once a program has exited: for a filter, never for a daemon.

use std::time::{Duration, Instant};

use toolpen_sandbox::process::{Flushing, Tree};

use super::output_reader::{OutputReader, is_hung_up};

const FOR_A_BUSY_CHILD: Duration = Duration::from_millis(500);
const FOR_A_FINISHING_FILTER: Duration = Duration::from_secs(2);
const LEAST_PAUSE: Duration = Duration::from_millis(1);

/// Begins when the program exits.
pub(super) struct Linger {
    since: Instant,
    /// Whether it ended with a child still at work.
    pub gave_up: bool,
}

impl Linger {
    pub(super) fn begin() -> Self {
        Self { since: Instant::now(), gave_up: false }
    }

    /// How long to wait for output before asking again. `None` when it is time to stop.
    pub(super) fn pause<'a>(
        &mut self,
        tree: &Tree,
        readers: impl IntoIterator<Item = &'a OutputReader>,
    ) -> Option<Duration> {
        readers.into_iter().filter_map(OutputReader::fd).find(|fd| !is_hung_up(*fd))?;
        let patience = match tree.flushing()? {
            Flushing::Busy => FOR_A_BUSY_CHILD,
            Flushing::Finishing => FOR_A_FINISHING_FILTER,
        };
        let waited = self.since.elapsed();
        self.gave_up = waited > patience;
        (!self.gave_up).then(|| LEAST_PAUSE.max(waited / 8))
    }
}
