//! The system calls that the broker takes, and what their arguments mean.
//!
//! The filter is built from the same table, so no call is trapped that is not understood.

use libc::c_long;
use rustix::fs::{CWD, OFlags};

use super::kernel::Record;

/// The last call in the kernel's table when this one was compared with it: `file_setattr`, in 6.17.
/// Those from `setxattrat` on are answered with ENOSYS, and so is any later one.
pub(super) const LAST_TAKEN: c_long = 462;
const FCHMODAT2: c_long = 452;

/// Where a call names a file.
#[derive(Clone, Copy)]
pub(super) struct PathArgument {
    pub folder: i32,
    /// `None` if `folder` is the file itself.
    pub address: Option<u64>,
    pub follows: bool,
    /// Whether an empty path stands for `folder`.
    pub may_be_empty: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Call {
    Open(PathArgument, OFlags, u32),
    Look(PathArgument, Lookup),
    Change(PathArgument, Change),
    Make(PathArgument, NewEntry),
    Remove(PathArgument, u32),
    Rename(PathArgument, PathArgument, u32),
    Link(PathArgument, PathArgument),
    Socket(SocketCall),
    /// Sets a limit of the process with this pid.
    SetLimit(i32),
    /// It has a flag that the kernel does not know.
    Invalid,
}

/// A call that changes nothing, and reads no content.
#[derive(Clone, Copy)]
pub(super) enum Lookup {
    Describe { record: Record, buffer: u64 },
    Access { mode: u32 },
    ReadLink { buffer: u64, size: i32 },
    Attribute,
    AttributeNames,
    Watch,
    Enter,
    Execute,
}

/// A change to a file that leaves its name alone.
#[derive(Clone, Copy)]
pub(super) enum Change {
    Mode(u32),
    Owner(u32, u32),
    /// The address of two times, each of seconds and of a fraction in units of that many nanoseconds.
    Times(u64, Option<i64>),
    Length(u64),
    SetAttribute {
        name: u64,
        value: u64,
        size: u64,
        flags: u32,
    },
    RemoveAttribute {
        name: u64,
    },
}

#[derive(Clone, Copy)]
pub(super) enum NewEntry {
    Folder { mode: u32 },
    Node { mode: u32 },
    Symlink { target: u64 },
}

#[derive(Clone, Copy)]
pub(super) enum SocketCall {
    Create { family: i32, kind: i32, protocol: i32 },
    Bind { fd: i32, address: u64, length: i32 },
    Connect { fd: i32, address: u64, length: i32 },
    Listen { fd: i32, backlog: i32 },
    Name { fd: i32, address: u64, length: u64 },
}

type Arguments = [u64; 6];
type Table = &'static [(c_long, fn(Arguments) -> Call)];

#[rustfmt::skip]
const FILES: Table = &[
    (libc::SYS_openat, |a| open(at(a[0], a[1]), int(a[2]), a[3])),
    (libc::SYS_newfstatat, |a| with_flags(a[0], a[1], a[3], !0, |at| describe(at, Record::Stat, a[2]))),
    (libc::SYS_statx, |a| with_flags(a[0], a[1], a[2], !0, |at| describe(at, Record::Statx { mask: word(a[3]) }, a[4]))),
    (libc::SYS_statfs, |a| describe(named(a[0]), Record::Statfs, a[1])),
    (libc::SYS_faccessat, |a| Call::Look(at(a[0], a[1]), Lookup::Access { mode: word(a[2]) })),
    (libc::SYS_faccessat2, |a| with_flags(a[0], a[1], a[3], !0, |at| Call::Look(at, Lookup::Access { mode: word(a[2]) }))),
    (libc::SYS_readlinkat, |a| read_link(PathArgument { may_be_empty: true, ..at(a[0], a[1]) }, a[2], a[3])),
    (libc::SYS_getxattr, |a| Call::Look(named(a[0]), Lookup::Attribute)),
    (libc::SYS_lgetxattr, |a| Call::Look(itself(named(a[0])), Lookup::Attribute)),
    (libc::SYS_listxattr, |a| Call::Look(named(a[0]), Lookup::AttributeNames)),
    (libc::SYS_llistxattr, |a| Call::Look(itself(named(a[0])), Lookup::AttributeNames)),
    (libc::SYS_inotify_add_watch, |a| Call::Look(PathArgument { follows: word(a[2]) & libc::IN_DONT_FOLLOW == 0, ..named(a[1]) }, Lookup::Watch)),
    (libc::SYS_chdir, |a| Call::Look(named(a[0]), Lookup::Enter)),
    (libc::SYS_execve, |a| Call::Look(named(a[0]), Lookup::Execute)),
    (libc::SYS_execveat, |a| with_flags(a[0], a[1], a[4], !0, |at| Call::Look(at, Lookup::Execute))),

    (libc::SYS_mkdirat, |a| make(at(a[0], a[1]), NewEntry::Folder { mode: word(a[2]) })),
    (libc::SYS_mknodat, |a| make(at(a[0], a[1]), NewEntry::Node { mode: word(a[2]) })),
    (libc::SYS_symlinkat, |a| make(at(a[1], a[2]), NewEntry::Symlink { target: a[0] })),
    (libc::SYS_unlinkat, |a| Call::Remove(itself(at(a[0], a[1])), word(a[2]))),
    (RENAMEAT, |a| rename(at(a[0], a[1]), at(a[2], a[3]), 0)),
    (libc::SYS_renameat2, |a| rename(at(a[0], a[1]), at(a[2], a[3]), a[4])),
    (libc::SYS_linkat, |a| link(at(a[0], a[1]), at(a[2], a[3]), int(a[4]))),

    // Landlock governs none of these but the length, and a descriptor for reading is enough.
    (libc::SYS_fchmod, |a| Call::Change(descriptor(a[0]), Change::Mode(word(a[1])))),
    (libc::SYS_fchmodat, |a| Call::Change(at(a[0], a[1]), Change::Mode(word(a[2])))),
    (FCHMODAT2, |a| with_flags(a[0], a[1], a[3], 0, |at| Call::Change(at, Change::Mode(word(a[2]))))),
    (libc::SYS_fchown, |a| owner(descriptor(a[0]), a[1], a[2])),
    (libc::SYS_fchownat, |a| with_flags(a[0], a[1], a[4], 0, |at| owner(at, a[2], a[3]))),
    (libc::SYS_utimensat, |a| with_flags(a[0], a[1], a[3], 0, |at| times(at, a[2], Some(1)))),
    (libc::SYS_truncate, |a| Call::Change(named(a[0]), Change::Length(a[1]))),
    (libc::SYS_setxattr, |a| set_attribute(named(a[0]), a)),
    (libc::SYS_lsetxattr, |a| set_attribute(itself(named(a[0])), a)),
    (libc::SYS_fsetxattr, |a| set_attribute(descriptor(a[0]), a)),
    (libc::SYS_removexattr, |a| Call::Change(named(a[0]), Change::RemoveAttribute { name: a[1] })),
    (libc::SYS_lremovexattr, |a| Call::Change(itself(named(a[0])), Change::RemoveAttribute { name: a[1] })),
    (libc::SYS_fremovexattr, |a| Call::Change(descriptor(a[0]), Change::RemoveAttribute { name: a[1] })),
];

/// The forms without a folder's descriptor, which later architectures never had.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLD_FILES: Table = &[
    (libc::SYS_open, |a| open(named(a[0]), int(a[1]), a[2])),
    (libc::SYS_creat, |a| open(named(a[0]), libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, a[1])),
    (libc::SYS_stat, |a| describe(named(a[0]), Record::Stat, a[1])),
    (libc::SYS_lstat, |a| describe(itself(named(a[0])), Record::Stat, a[1])),
    (libc::SYS_access, |a| Call::Look(named(a[0]), Lookup::Access { mode: word(a[1]) })),
    (libc::SYS_readlink, |a| read_link(named(a[0]), a[1], a[2])),
    (libc::SYS_mkdir, |a| make(named(a[0]), NewEntry::Folder { mode: word(a[1]) })),
    (libc::SYS_mknod, |a| make(named(a[0]), NewEntry::Node { mode: word(a[1]) })),
    (libc::SYS_symlink, |a| make(named(a[1]), NewEntry::Symlink { target: a[0] })),
    (libc::SYS_unlink, |a| Call::Remove(itself(named(a[0])), 0)),
    (libc::SYS_rmdir, |a| Call::Remove(itself(named(a[0])), libc::AT_REMOVEDIR.cast_unsigned())),
    (libc::SYS_rename, |a| rename(named(a[0]), named(a[1]), 0)),
    (libc::SYS_link, |a| link(named(a[0]), named(a[1]), 0)),
    (libc::SYS_chmod, |a| Call::Change(named(a[0]), Change::Mode(word(a[1])))),
    (libc::SYS_chown, |a| owner(named(a[0]), a[1], a[2])),
    (libc::SYS_lchown, |a| owner(itself(named(a[0])), a[1], a[2])),
    (libc::SYS_utime, |a| Call::Change(named(a[0]), Change::Times(a[1], None))),
    (libc::SYS_utimes, |a| Call::Change(named(a[0]), Change::Times(a[1], Some(1000)))),
    (libc::SYS_futimesat, |a| times(at(a[0], a[1]), a[2], Some(1000))),
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_FILES: Table = &[];
#[cfg(target_arch = "x86_64")]
const RENAMEAT: c_long = libc::SYS_renameat;
#[cfg(not(target_arch = "x86_64"))]
const RENAMEAT: c_long = 38;

/// The call behind the C library's `rename`, which is the one that git makes.
#[cfg(target_arch = "x86_64")]
pub(super) const PLAIN_RENAME: c_long = libc::SYS_rename;
#[cfg(not(target_arch = "x86_64"))]
pub(super) const PLAIN_RENAME: c_long = RENAMEAT;

/// The filter hands this over only if it sets a limit, and names a pid.
const LIMITS: Table = &[(libc::SYS_prlimit64, |a| Call::SetLimit(int(a[0])))];

#[rustfmt::skip]
const SOCKETS: Table = &[
    (libc::SYS_socket, |a| Call::Socket(SocketCall::Create { family: int(a[0]), kind: int(a[1]), protocol: int(a[2]) })),
    (libc::SYS_bind, |a| Call::Socket(SocketCall::Bind { fd: int(a[0]), address: a[1], length: int(a[2]) })),
    (libc::SYS_connect, |a| Call::Socket(SocketCall::Connect { fd: int(a[0]), address: a[1], length: int(a[2]) })),
    (libc::SYS_listen, |a| Call::Socket(SocketCall::Listen { fd: int(a[0]), backlog: int(a[1]) })),
    (libc::SYS_getsockname, |a| Call::Socket(SocketCall::Name { fd: int(a[0]), address: a[1], length: a[2] })),
];

pub(super) fn of_files() -> impl Iterator<Item = c_long> {
    FILES.iter().chain(OLD_FILES).map(|(number, _)| *number)
}

pub(super) fn of_sockets() -> impl Iterator<Item = c_long> {
    SOCKETS.iter().map(|(number, _)| *number)
}

pub(super) fn decode(number: c_long, arguments: Arguments) -> Option<Call> {
    let mut all = FILES.iter().chain(OLD_FILES).chain(SOCKETS).chain(LIMITS);
    all.find(|(known, _)| *known == number).map(|(_, decode)| decode(arguments))
}

/// The kernel ignores the upper half of a register that holds an `int`.
#[expect(clippy::cast_possible_truncation, reason = "as the kernel does")]
fn word(register: u64) -> u32 {
    register as u32
}

fn int(register: u64) -> i32 {
    word(register).cast_signed()
}

fn at(folder: u64, address: u64) -> PathArgument {
    PathArgument { folder: int(folder), address: Some(address), follows: true, may_be_empty: false }
}

fn named(address: u64) -> PathArgument {
    PathArgument { folder: std::os::fd::AsRawFd::as_raw_fd(&CWD), ..at(0, address) }
}

fn descriptor(fd: u64) -> PathArgument {
    PathArgument { address: None, ..at(fd, 0) }
}

fn itself(path: PathArgument) -> PathArgument {
    PathArgument { follows: false, ..path }
}

/// `others` are the flags that may be set beside the two that concern the path.
fn with_flags(
    folder: u64,
    address: u64,
    flags: u64,
    others: i32,
    call: impl FnOnce(PathArgument) -> Call,
) -> Call {
    let flags = int(flags);
    if flags & !(others | libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) != 0 {
        return Call::Invalid;
    }
    call(PathArgument {
        follows: flags & libc::AT_SYMLINK_NOFOLLOW == 0,
        may_be_empty: flags & libc::AT_EMPTY_PATH != 0,
        ..at(folder, address)
    })
}

fn open(path: PathArgument, flags: i32, mode: u64) -> Call {
    let flags = OFlags::from_bits_retain(flags.cast_unsigned());
    let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
    let follows =
        !flags.contains(OFlags::NOFOLLOW) && (!is_exclusive || flags.contains(OFlags::PATH));
    Call::Open(PathArgument { follows, ..path }, flags, word(mode))
}

fn describe(path: PathArgument, record: Record, buffer: u64) -> Call {
    Call::Look(path, Lookup::Describe { record, buffer })
}

fn read_link(path: PathArgument, buffer: u64, size: u64) -> Call {
    Call::Look(itself(path), Lookup::ReadLink { buffer, size: int(size) })
}

fn make(path: PathArgument, what: NewEntry) -> Call {
    Call::Make(itself(path), what)
}

fn rename(from: PathArgument, to: PathArgument, flags: u64) -> Call {
    Call::Rename(itself(from), itself(to), word(flags))
}

fn link(from: PathArgument, to: PathArgument, flags: i32) -> Call {
    if flags & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
        return Call::Invalid;
    }
    let follows = flags & libc::AT_SYMLINK_FOLLOW != 0;
    let may_be_empty = flags & libc::AT_EMPTY_PATH != 0;
    Call::Link(PathArgument { follows, may_be_empty, ..from }, itself(to))
}

fn owner(path: PathArgument, user: u64, group: u64) -> Call {
    Call::Change(path, Change::Owner(word(user), word(group)))
}

/// With no path, these calls change the descriptor's own file.
fn times(path: PathArgument, address: u64, unit: Option<i64>) -> Call {
    let names_a_file = path.address != Some(0) || path.folder < 0;
    let path = PathArgument { address: path.address.filter(|_| names_a_file), ..path };
    Call::Change(path, Change::Times(address, unit))
}

fn set_attribute(path: PathArgument, a: Arguments) -> Call {
    Call::Change(
        path,
        Change::SetAttribute { name: a[1], value: a[2], size: a[3], flags: word(a[4]) },
    )
}
