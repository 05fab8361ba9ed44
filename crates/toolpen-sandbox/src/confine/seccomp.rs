//! The system calls that a sandbox refuses, each with its reason.
//!
//! Files and the network are the namespaces' and Landlock's job. This closes the ways around them,
//! and where there are no namespaces, it shuts off what they would have kept apart.

use std::{collections::BTreeMap, env::consts::ARCH};

use libc::c_long;
use nix::unistd::{getpid, getppid};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen as Width, SeccompCmpOp as Is,
    SeccompCondition, SeccompFilter, SeccompRule,
};
use toolpen_policy::{NetworkMode, network::Network};

use super::{
    abi,
    bpf::{IF_AT_LEAST, IF_EQUAL, LOAD, answer_if, errno, number, step},
};
use crate::{Mechanism, Spec};

/// Refused with EPERM, whatever the arguments.
const REFUSED: &[c_long] = &[
    // Mounts are what hides a secret.
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_setns,
    // Opens a file with no path, and so past its mask.
    libc::SYS_open_by_handle_at,
    // The user's keyrings have no namespace.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // Large parts of the kernel that exploits lean on, and that development rarely needs.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    // The host's kernel log and code.
    libc::SYS_syslog,
    libc::SYS_kexec_load,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
];

/// Refused where there is no IPC namespace, since the objects would be the host's.
const HOSTS_IPC: &[c_long] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

/// Answered with ENOSYS, on which libraries fall back to calls that a filter can see into.
const ABSENT: &[c_long] = &[
    // Its flags are in memory.
    libc::SYS_clone3,
    // Its operations pass no filter.
    libc::SYS_io_uring_setup,
];

/// Calls numbered from here up are x86-64's x32 twins, which the tables do not list.
const X32: u32 = 0x4000_0000;

pub(super) fn restrict(spec: Spec) -> Result<(), seccompiler::Error> {
    let Spec { findings, policy, .. } = spec;
    seccompiler::apply_filter(&program(findings.mechanism(), findings.landlock, policy.network())?)
}

fn program(
    mechanism: Mechanism,
    landlock: u32,
    network: &Network,
) -> Result<BpfProgram, BackendError> {
    let mut rules: BTreeMap<_, _> = REFUSED.iter().map(|call| (*call, Vec::new())).collect();
    rules.extend(refused_by_argument()?);
    if mechanism != Mechanism::Mounts {
        for (call, more) in refused_without_namespaces(mechanism, landlock, network)? {
            rules.entry(call).or_default().extend(more);
        }
    }
    let refuse = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, ARCH.try_into()?)?;
    let mut program = absent_calls();
    program.extend(BpfProgram::try_from(filter)?);
    Ok(program)
}

fn refused_by_argument() -> Result<Vec<(c_long, Vec<SeccompRule>)>, BackendError> {
    let int = |index, is, value: u32| SeccompCondition::new(index, Width::Dword, is, value.into());
    let new_user = libc::CLONE_NEWUSER.unsigned_abs();
    let makes_user_namespace =
        SeccompRule::new(vec![int(0, Is::MaskedEq(new_user.into()), new_user)?])?;
    let request = |code| SeccompRule::new(vec![int(1, Is::Eq, code)?]);
    let (tiocsti, tioclinux) = (0x5412, 0x541C);
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let other_family = families.map(|family| int(0, Is::Ne, family.unsigned_abs()));
    Ok(vec![
        // A nested user namespace brings capabilities back, and would miss later masks.
        (libc::SYS_clone, vec![makes_user_namespace.clone()]),
        (libc::SYS_unshare, vec![makes_user_namespace]),
        // These type into the user's terminal.
        (libc::SYS_ioctl, vec![request(tiocsti)?, request(tioclinux)?]),
        // Other families, such as vsock, reach past the network namespace.
        (
            libc::SYS_socket,
            vec![SeccompRule::new(other_family.into_iter().collect::<Result<_, _>>()?)?],
        ),
    ])
}

fn refused_without_namespaces(
    mechanism: Mechanism,
    landlock: u32,
    network: &Network,
) -> Result<Vec<(c_long, Vec<SeccompRule>)>, BackendError> {
    let int = |index, is, value: i32| {
        SeccompCondition::new(index, Width::Dword, is, value.cast_unsigned().into())
    };
    let first_is = |value| SeccompRule::new(vec![int(0, Is::Eq, value)?]);
    // Programs list the interfaces by this protocol. Others reach the host's processes.
    let netlink = vec![int(0, Is::Eq, libc::AF_NETLINK)?, int(2, Is::Ne, libc::NETLINK_ROUTE)?];
    let mut sockets = vec![SeccompRule::new(netlink)?];
    let mut pairs = vec![SeccompRule::new(vec![int(0, Is::Ne, libc::AF_UNIX)?])?];
    let mut rules = Vec::new();
    let has_broker = mechanism == Mechanism::Broker;
    if !has_broker {
        // Lowering another process's limits could break the worker. Elsewhere, each command has a
        // filter of the broker's that sees to this.
        let sets_a_limit = SeccompCondition::new(2, Width::Qword, Is::Ne, 0)?;
        let by_pid = SeccompRule::new(vec![int(0, Is::Ne, 0)?, sets_a_limit])?;
        rules.push((libc::SYS_prlimit64, vec![by_pid]));
    }
    if network.mode() != NetworkMode::Host {
        // Fast Open connects without `connect`, and so past the broker and Landlock's port rules.
        let mask = libc::MSG_FASTOPEN.unsigned_abs().into();
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            let opens = int(flags, Is::MaskedEq(mask), libc::MSG_FASTOPEN)?;
            rules.push((call, vec![SeccompRule::new(vec![opens])?]));
        }
    }
    if network.has_routes() && !has_broker {
        // Landlock's port rules hold only for plain TCP.
        for family in [libc::AF_INET, libc::AF_INET6] {
            let of_family = int(0, Is::Eq, family)?;
            for kind in (0..=0xf).filter(|kind| *kind != libc::SOCK_STREAM) {
                let of_kind = int(1, Is::MaskedEq(0xf), kind)?;
                sockets.push(SeccompRule::new(vec![of_family.clone(), of_kind])?);
            }
            let not_tcp = [int(2, Is::Ne, 0)?, int(2, Is::Ne, libc::IPPROTO_TCP)?];
            sockets.push(SeccompRule::new([of_family].into_iter().chain(not_tcp).collect())?);
        }
        // `listen` takes a port of its own accord, and no filter can tell what kind of socket it has.
        if network.published().is_empty() {
            rules.push((libc::SYS_listen, Vec::new()));
        }
    } else if network.mode() != NetworkMode::Host && !has_broker {
        sockets.extend([first_is(libc::AF_INET)?, first_is(libc::AF_INET6)?]);
    }
    if landlock < abi::NAMED_SOCKETS {
        sockets.extend((!has_broker).then(|| first_is(libc::AF_UNIX)).transpose()?);
        // One of a datagram pair can still send to any address. A raw pair is a datagram pair.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            pairs.push(SeccompRule::new(vec![int(1, Is::MaskedEq(0xf), kind)?])?);
        }
    }
    // This stops a stray `pkill`. A command that is set on it can still end its own session.
    let spared = [-1, getpid().as_raw(), getppid().as_raw()];
    rules.extend([
        (libc::SYS_socket, sockets),
        (libc::SYS_socketpair, pairs),
        (libc::SYS_kill, spared.into_iter().map(first_is).collect::<Result<_, _>>()?),
    ]);
    rules.extend(HOSTS_IPC.iter().map(|call| (*call, Vec::new())));
    Ok(rules)
}

/// seccompiler gives a filter one error code, and a second filter would slow every call.
fn absent_calls() -> BpfProgram {
    let absent = ABSENT.iter().map(|call| (IF_EQUAL, number(*call))).chain([(IF_AT_LEAST, X32)]);
    let answers = absent.flat_map(|(test, value)| answer_if(test, value, errno(libc::ENOSYS)));
    [step(LOAD, 0, 0, 0)].into_iter().chain(answers).collect()
}

#[cfg(test)]
mod tests {
    use libc::*;

    use super::{super::evaluate::evaluate, *};

    fn action(mechanism: Mechanism, landlock: u32, call: c_long, arguments: &[i32]) -> u32 {
        let program = program(mechanism, landlock, &Network::default()).unwrap();
        evaluate(&program, call, &Vec::from_iter(arguments.iter().map(|it| i64::from(*it))))
    }

    #[test]
    fn every_sandbox_refuses_the_ways_around_it() {
        for mechanism in [Mechanism::Mounts, Mechanism::Broker, Mechanism::Landlock] {
            for (call, arguments, expected) in [
                (SYS_read, &[][..], SECCOMP_RET_ALLOW),
                (SYS_mount, &[], errno(EPERM)),
                (SYS_clone, &[SIGCHLD], SECCOMP_RET_ALLOW),
                (SYS_clone, &[SIGCHLD | CLONE_NEWUSER], errno(EPERM)),
                (SYS_unshare, &[CLONE_NEWUSER | CLONE_NEWNS], errno(EPERM)),
                (SYS_clone3, &[], errno(ENOSYS)),
                (SYS_io_uring_setup, &[], errno(ENOSYS)),
                (SYS_read | c_long::from(X32), &[], errno(ENOSYS)),
                (SYS_ioctl, &[0, 0x5412], errno(EPERM)),
                (SYS_ioctl, &[0, 0x5413], SECCOMP_RET_ALLOW),
                (SYS_socket, &[AF_VSOCK], errno(EPERM)),
                (SYS_socket, &[AF_NETLINK, SOCK_RAW, NETLINK_ROUTE], SECCOMP_RET_ALLOW),
            ] {
                assert_eq!(action(mechanism, 6, call, arguments), expected, "{call} {arguments:?}");
            }
        }
    }

    #[test]
    fn the_upper_half_of_a_register_hides_no_request() {
        let program = program(Mechanism::Mounts, 6, &Network::default()).unwrap();
        assert_eq!(evaluate(&program, SYS_ioctl, &[0, 1 << 32 | 0x5412]), errno(EPERM));
    }

    #[test]
    fn what_namespaces_keep_apart_is_refused_without_them() {
        for (call, arguments) in [
            (SYS_shmget, &[][..]),
            (SYS_kill, &[-1]),
            (SYS_prlimit64, &[1, 0, 8]),
            (SYS_socket, &[AF_INET, SOCK_STREAM]),
            (SYS_socket, &[AF_UNIX, SOCK_STREAM]),
            (SYS_socket, &[AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK]),
            (SYS_socketpair, &[AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC]),
        ] {
            assert_eq!(action(Mechanism::Mounts, 6, call, arguments), SECCOMP_RET_ALLOW);
            assert_eq!(action(Mechanism::Landlock, 6, call, arguments), errno(EPERM));
        }
        let named = action(Mechanism::Landlock, abi::NAMED_SOCKETS, SYS_socket, &[AF_UNIX]);
        assert_eq!(named, SECCOMP_RET_ALLOW);
    }
}
