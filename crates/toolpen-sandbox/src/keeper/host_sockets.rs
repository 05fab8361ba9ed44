//! Finds the host's Unix sockets inside any grant, also in those that the scan leaves out.
//!
//! Before ABI 9, Landlock cannot keep a command from connecting to a socket that it can see.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read, Seek},
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use toolpen_policy::resolve;

/// The kernel's table of Unix sockets, for the network namespace in which it was opened.
pub(crate) struct HostSockets(File);

impl HostSockets {
    /// Must be called before the sandbox's network namespace is entered.
    pub(crate) fn open() -> io::Result<Self> {
        File::open("/proc/self/net/unix").map(Self)
    }

    /// The real paths of those that can be seen from here.
    pub(super) fn in_sight(&mut self) -> io::Result<Vec<PathBuf>> {
        let mut table = Vec::with_capacity(4096);
        self.0.rewind()?;
        self.0.read_to_end(&mut table)?;
        let paths: BTreeSet<_> =
            table.split(|byte| *byte == b'\n').filter_map(bound_path).collect();
        let is_socket =
            |path: &&Path| fs::metadata(path).is_ok_and(|it| it.file_type().is_socket());
        Ok(paths.into_iter().filter(is_socket).map(resolve).collect())
    }
}

/// The last column, if it is an absolute path. The columns before it are numbers.
fn bound_path(line: &[u8]) -> Option<&Path> {
    let start = line.iter().position(|byte| !byte.is_ascii_hexdigit() && !b": ".contains(byte))?;
    let is_absolute = line[start] == b'/' && line[..start].ends_with(b" ");
    is_absolute.then(|| Path::new(OsStr::from_bytes(&line[start..])))
}
