//! What `policy verify` has the worker try with raw system calls, and what the kernel said.

use std::{ffi::OsString, fs::Metadata, os::unix::fs::MetadataExt};

use serde::{Deserialize, Serialize};

/// What to try.
#[derive(Default, Deserialize, Serialize)]
pub struct Question {
    /// Each is tried for reading and for writing.
    pub paths: Vec<OsString>,
    /// Where the asker itself listens, on the host's loopback.
    pub port: Option<u16>,
    /// Ports on the loopback that the asker serves, each with what to send there.
    pub requests: Vec<(u16, String)>,
}

/// What the kernel said.
#[derive(Default, Deserialize, Serialize)]
pub struct Answer {
    /// One for each path; `None` where nothing can be seen.
    pub sights: Vec<Option<Sight>>,
    /// Whether the port took a connection.
    pub connected: bool,
    /// The first line of the reply to each request; empty where there was none.
    pub replies: Vec<String>,
}

/// What stands at a path, and what could be done to it.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Sight {
    /// Which file it is.
    pub identity: Identity,
    /// Whether it is on an overlay, which numbers files in its own way.
    pub is_on_overlay: bool,
    /// Opening it to read or list.
    pub read: Attempt,
    /// Opening it to write, or making a file in it.
    pub write: Attempt,
    /// The device and inode that a write would go to. For a cached file, that must be a copy.
    pub written: Option<(u64, u64)>,
}

/// What tells a file from one that stands in for it.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Identity {
    /// Its device and inode.
    pub node: (u64, u64),
    /// Its size, and the seconds and nanoseconds of its last change.
    pub version: (u64, i64, i64),
}

impl From<&Metadata> for Identity {
    fn from(it: &Metadata) -> Self {
        Self { node: (it.dev(), it.ino()), version: (it.len(), it.mtime(), it.mtime_nsec()) }
    }
}

/// How a system call ended.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub enum Attempt {
    /// It succeeded.
    Allowed,
    /// The kernel refused.
    Refused,
    /// It could not be made, but mounts and modes allow it. Landlock has not been asked.
    Unopposed,
    /// It is a device, FIFO or socket, which opening could disturb.
    NotMade,
}
