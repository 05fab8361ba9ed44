//! Raw system calls that ask the kernel, and not the policy, what a command could do.
//!
//! They read no content, create nothing that has a name, and open only files and folders.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpStream},
    path::Path,
    time::Duration,
};

use rustix::{
    fs::{Access, Mode, OFlags, access, open, statfs},
    io::Errno,
};
use toolpen_protocol::probe::{Answer, Attempt, Identity, Question, Sight};

const OVERLAYFS_MAGIC: i128 = 0x794c_7630;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: u64 = 256;

pub(crate) fn answer(question: &Question) -> Answer {
    let replies = question.requests.iter().map(|(port, it)| reply(*port, it).unwrap_or_default());
    Answer {
        sights: question.paths.iter().map(|path| look_at(Path::new(path))).collect(),
        connected: question.port.and_then(connect).is_some(),
        replies: replies.collect(),
    }
}

fn connect(port: u16) -> Option<TcpStream> {
    TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), CONNECT_TIMEOUT).ok()
}

fn reply(port: u16, request: &str) -> Option<String> {
    let (mut stream, mut line) = (connect(port)?, Vec::new());
    stream.set_read_timeout(Some(CONNECT_TIMEOUT)).ok()?;
    stream.write_all(request.as_bytes()).ok()?;
    BufReader::new(stream.take(MAX_REPLY_BYTES)).read_until(b'\n', &mut line).ok()?;
    Some(String::from_utf8_lossy(&line).into_owned())
}

fn look_at(path: &Path) -> Option<Sight> {
    let metadata = fs::symlink_metadata(path).ok()?;
    let attempt = |flags, right| {
        let harmless = OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        match open(path, flags | harmless, Mode::empty()) {
            Ok(_) => Attempt::Allowed,
            Err(Errno::ACCESS | Errno::PERM | Errno::ROFS) => Attempt::Refused,
            // A running program, or a filesystem that has no unnamed files.
            Err(_) if access(path, right).is_ok() => Attempt::Unopposed,
            Err(_) => Attempt::Refused,
        }
    };
    let (read, write) = if metadata.is_dir() || metadata.is_file() {
        let unnamed = if metadata.is_dir() { OFlags::TMPFILE } else { OFlags::empty() };
        (
            attempt(OFlags::RDONLY, Access::READ_OK),
            attempt(OFlags::WRONLY | unnamed, Access::WRITE_OK),
        )
    } else {
        (Attempt::NotMade, Attempt::NotMade)
    };
    let is_on_overlay = statfs(path).is_ok_and(|it| i128::from(it.f_type) == OVERLAYFS_MAGIC);
    let now = fs::symlink_metadata(path).ok().filter(|_| write == Attempt::Allowed);
    let written = now.map(|it| Identity::from(&it).node);
    Some(Sight { identity: (&metadata).into(), is_on_overlay, read, write, written })
}
