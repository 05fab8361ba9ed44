//! A job's standard input, written without ever blocking for good.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    os::fd::AsFd,
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags};

use crate::{
    cancel::Cancel,
    shell::{
        output_reader::{is_hung_up, ready},
        pty::END_OF_FILE,
    },
};

const PATIENCE: Duration = Duration::from_secs(3);
const CLOSED: &str = "the job's stdin is closed; start the job again to send it more";

/// A write that stopped early.
pub(crate) struct Unfinished {
    pub written: usize,
    pub why: &'static str,
}

pub(super) struct Input {
    /// It never blocks.
    file: Option<File>,
    is_pty: bool,
    in_mid_line: bool,
}

impl Input {
    pub(super) fn new(file: File, is_pty: bool) -> Self {
        Self { file: Some(file), is_pty, in_mid_line: false }
    }

    pub(super) fn write(&mut self, data: &[u8], cancel: &Cancel) -> Result<(), Unfinished> {
        let mut file = self.file.as_ref().ok_or(Unfinished { written: 0, why: CLOSED })?;
        let started = Instant::now();
        let mut written = 0;
        while written < data.len() {
            let stop = |why| Err(Unfinished { written, why });
            let left = PATIENCE.saturating_sub(started.elapsed());
            match file.write(&data[written..]) {
                Ok(count) => {
                    written += count;
                    self.in_mid_line = !matches!(data[..written], [.., b'\n' | b'\r']);
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => return stop(CLOSED),
                Err(_) if is_hung_up(file.as_fd()) => return stop(CLOSED),
                Err(_) if left.is_zero() || cancel.is_requested() => {
                    return stop("the job is not reading its stdin; send the rest later");
                }
                Err(_) => {
                    let room = PollFd::new(file.as_fd(), PollFlags::POLLOUT);
                    let cancelled = PollFd::new(cancel.as_fd(), PollFlags::POLLIN);
                    let _ = ready(vec![room, cancelled], Some(left));
                }
            }
        }
        Ok(())
    }

    /// A terminal stays open, as after Ctrl-D.
    pub(super) fn close(&mut self, cancel: &Cancel) -> Result<(), Unfinished> {
        if !self.is_pty {
            self.release();
            return Ok(());
        }
        // In mid-line, the first Ctrl-D only hands over the line.
        self.write(&[END_OF_FILE; 2][..=usize::from(self.in_mid_line)], cancel)?;
        self.in_mid_line = false;
        Ok(())
    }

    pub(super) fn release(&mut self) {
        self.file = None;
    }
}
