//! Tells when a client asks for the same tunnel over and over, however often it is turned down.
//!
//! npm does so without end once it has more downloads than sockets, since it never reads the answer
//! for one that it has queued. It does give up on a connection that is closed with no answer.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

const MAX_ANSWERS: u32 = 100;
const PAUSE: Duration = Duration::from_secs(1);
const MAX_TARGETS: usize = 256;

/// How often each target has been turned down since the last pause.
#[derive(Default)]
pub(crate) struct Repeats {
    counts: HashMap<String, u32>,
    last: Option<Instant>,
}

impl Repeats {
    /// Counts one more, and returns whether it still gets an answer.
    pub(crate) fn should_answer(&mut self, target: String, now: Instant) -> bool {
        let has_paused = self.last.replace(now).is_some_and(|last| now - last >= PAUSE);
        if has_paused || self.counts.len() >= MAX_TARGETS {
            self.counts.clear();
        }
        let count = self.counts.entry(target).or_default();
        *count = count.saturating_add(1);
        *count <= MAX_ANSWERS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unbroken_run_for_one_target_goes_unanswered() {
        let (mut repeats, start) = (Repeats::default(), Instant::now());
        let mut ask = |target: &str, now| repeats.should_answer(target.to_owned(), now);
        assert!((0..MAX_ANSWERS).all(|_| ask("a.example:443", start)));
        assert!(ask("b.example:443", start));
        assert!(!ask("a.example:443", start));
        assert!(ask("a.example:443", start + PAUSE));
    }
}
