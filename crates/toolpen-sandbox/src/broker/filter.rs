//! The seccomp program that hands a command's calls to the broker, and closes the ways around it.
//!
//! It is stacked on the sandbox's own filter, which has already refused other architectures.

use libc::c_long;
use seccompiler::sock_filter;

use super::calls;
use crate::confine::bpf::{
    AND, IF_ABOVE, IF_ANY_BIT, IF_EQUAL, LOAD, answer, answer_if, errno, load_argument, number,
    step,
};

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const NOTIFY: u32 = libc::SECCOMP_RET_USER_NOTIF;

/// Answered with ENOSYS, on which libraries fall back to calls that the broker takes.
const ABSENT: &[c_long] = &[
    // Its ways of resolving a path are not emulated.
    libc::SYS_openat2,
    // The broker opens files with its own rights, so a command's Landlock rules would not hold.
    libc::SYS_landlock_create_ruleset,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_uselib,
];

/// The kinds of `ioctl` by which filesystems change a file's flags, version or keys, on any descriptor:
/// the common ones, XFS's, FAT's, Btrfs's and F2FS's.
const FILESYSTEM_REQUESTS: [u8; 6] = [b'f', b'v', b'X', b'r', 0x94, 0xf5];
/// Those of them that only read, or that need a descriptor for writing.
const HARMLESS_REQUESTS: [u32; 6] = [
    0x8008_6601, // FS_IOC_GETFLAGS
    0x8008_7601, // FS_IOC_GETVERSION
    0xc020_660b, // FS_IOC_FIEMAP
    0x801c_581f, // FS_IOC_FSGETXATTR
    0x4004_9409, // FICLONE
    0x4020_940d, // FICLONERANGE
];

/// Which calls a command's filter hands over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    /// Only those that mounts, which hold the policy, would refuse for no good reason.
    BesideMounts,
    Files,
    FilesAndSockets,
}

pub(super) fn program(scope: Scope) -> Vec<sock_filter> {
    let mut program = vec![step(LOAD, 0, 0, 0)];
    program.extend(on_call(libc::SYS_prlimit64, limit_by_pid(NOTIFY)));
    if scope == Scope::BesideMounts {
        program.extend(on_call(calls::PLAIN_RENAME, vec![answer(NOTIFY)]));
        program.push(answer(ALLOW));
        return program;
    }
    program.extend(answer_if(IF_ABOVE, number(calls::LAST_TAKEN), errno(libc::ENOSYS)));
    let mut on = |call, steps| program.extend(on_call(call, steps));

    // This is how the C library asks about a descriptor. With a path too, it only shows metadata.
    let describes_descriptor = libc::AT_EMPTY_PATH.cast_unsigned();
    for (call, flags) in [(libc::SYS_newfstatat, 3), (libc::SYS_statx, 2)] {
        on(call, choose(flags, IF_ANY_BIT, describes_descriptor, ALLOW, NOTIFY));
    }
    let sockets = calls::of_sockets().filter(|_| scope == Scope::FilesAndSockets);
    calls::of_files().chain(sockets).for_each(|call| on(call, vec![answer(NOTIFY)]));
    ABSENT.iter().for_each(|call| on(*call, vec![answer(errno(libc::ENOSYS))]));
    on(libc::SYS_ioctl, filesystem_requests());
    // Once the broker is gone, a listener of the command's own could let its calls pass.
    #[expect(clippy::cast_possible_truncation, reason = "the flag is 8")]
    let new_listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;
    on(libc::SYS_seccomp, choose(1, IF_ANY_BIT, new_listener, errno(libc::EBUSY), ALLOW));
    // The broker could not read such a process's paths. ssh-agent and gpg ask for it, and then carry on.
    on(
        libc::SYS_prctl,
        choose(0, IF_EQUAL, libc::PR_SET_DUMPABLE.cast_unsigned(), errno(0), ALLOW),
    );
    program.push(answer(ALLOW));
    program
}

/// Takes the place of [`Scope::BesideMounts`] on a host that has no listener to give.
pub(super) fn without_listener() -> Vec<sock_filter> {
    let refusal = on_call(libc::SYS_prlimit64, limit_by_pid(errno(libc::EPERM)));
    [vec![step(LOAD, 0, 0, 0)], refusal, vec![answer(ALLOW)]].concat()
}

/// `steps` must end in an answer.
fn on_call(call: c_long, steps: Vec<sock_filter>) -> Vec<sock_filter> {
    let length = u8::try_from(steps.len()).unwrap_or(u8::MAX);
    [vec![step(IF_EQUAL, 0, length, number(call))], steps].concat()
}

/// Lowering another process's limits could break the worker, or blind the watchdog.
fn limit_by_pid(action: u32) -> Vec<sock_filter> {
    let mut steps = vec![load_argument(0)];
    steps.extend(answer_if(IF_EQUAL, 0, ALLOW));
    let new_limit = load_argument(2);
    for half in [0, 4] {
        steps.push(step(LOAD, 0, 0, new_limit.k + half));
        steps.extend(answer_if(IF_ANY_BIT, u32::MAX, action));
    }
    steps.push(answer(ALLOW));
    steps
}

/// For finding out whether this host has a listener to give.
pub(super) fn allow_all() -> [sock_filter; 1] {
    [answer(ALLOW)]
}

fn filesystem_requests() -> Vec<sock_filter> {
    let mut steps = vec![load_argument(1)];
    steps.extend(HARMLESS_REQUESTS.iter().flat_map(|request| answer_if(IF_EQUAL, *request, ALLOW)));
    steps.push(step(AND, 0, 0, 0xff00));
    let refuse = |kind| answer_if(IF_EQUAL, u32::from(kind) << 8, errno(libc::EOPNOTSUPP));
    steps.extend(FILESYSTEM_REQUESTS.into_iter().flat_map(refuse));
    steps.push(answer(ALLOW));
    steps
}

fn choose(argument: u32, test: u16, value: u32, then: u32, otherwise: u32) -> Vec<sock_filter> {
    let [test, then] = answer_if(test, value, then);
    vec![load_argument(argument), test, then, answer(otherwise)]
}

#[cfg(test)]
mod tests {
    use libc::*;

    use super::{ALLOW, NOTIFY, Scope, calls, errno, program, without_listener};
    use crate::confine::evaluate::evaluate;

    #[test]
    fn every_call_that_is_handed_over_is_understood() {
        let program = program(Scope::FilesAndSockets);
        for call in 0..1000 {
            let is_understood = calls::decode(call, [0; 6]).is_some();
            assert_eq!(evaluate(&program, call, &[1, 0, 1]) == NOTIFY, is_understood, "{call}");
        }
    }

    #[test]
    fn no_command_sets_a_limit_by_pid_unjudged() {
        let scopes = [Scope::BesideMounts, Scope::Files].map(|scope| (program(scope), NOTIFY));
        for (program, action) in scopes.into_iter().chain([(without_listener(), errno(EPERM))]) {
            for (pid, limit, expected) in
                [(0, 8, ALLOW), (1, 0, ALLOW), (1, 8, action), (1, 1 << 32, action)]
            {
                assert_eq!(evaluate(&program, SYS_prlimit64, &[pid, 0, limit]), expected);
            }
        }
    }

    #[test]
    fn the_ways_around_the_broker_are_closed() {
        let (set_flags, get_flags, window_size) = (0x4008_6602, 0x8008_6601, 0x5413);
        for (call, arguments, expected) in [
            (SYS_read, &[][..], ALLOW),
            (SYS_close, &[], ALLOW),
            (SYS_connect, &[], ALLOW),
            (452, &[], NOTIFY),
            (SYS_openat2, &[], errno(ENOSYS)),
            (463, &[], errno(ENOSYS)),
            (900, &[], errno(ENOSYS)),
            (SYS_newfstatat, &[3, 0, 0, AT_EMPTY_PATH.into()], ALLOW),
            (SYS_ioctl, &[3, set_flags], errno(EOPNOTSUPP)),
            (SYS_ioctl, &[3, get_flags], ALLOW),
            (SYS_ioctl, &[3, window_size], ALLOW),
            (SYS_seccomp, &[1, 8], errno(EBUSY)),
            (SYS_seccomp, &[1, 1], ALLOW),
            (SYS_prctl, &[PR_SET_DUMPABLE.into(), 0], errno(0)),
            (SYS_prctl, &[PR_SET_NAME.into()], ALLOW),
        ] {
            assert_eq!(evaluate(&program(Scope::Files), call, arguments), expected, "{call}");
        }
    }
}
