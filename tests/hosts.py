"""Kinds of host, made by having the real system calls fail. None needs root.

`python hosts.py KIND PROGRAM ARGUMENT...` runs a program on such a host; `Host.become` uses that.
"""

import ctypes
import errno
import os
import signal
import struct
import sys

KINDS = ("full", "ubuntu", "docker", "masked-proc", "no-landlock")
# The kinds on which a sandbox has the broker in place of namespaces.
WITHOUT_NAMESPACES = ("ubuntu", "docker")

MACHINE = os.uname().machine
CALLS = {
    "x86_64": dict(ioctl=16, socket=41, clone=56, personality=135, pivot_root=155, prctl=157)
    | dict(mount=165, seccomp=317),
    "aarch64": dict(ioctl=29, socket=198, clone=220, personality=92, pivot_root=41, prctl=167)
    | dict(mount=40, seccomp=277),
}[MACHINE]
# All that Docker's default profile leaves out of its allow list. Among them are unshare, setns,
# kcmp and, from 425 on, io_uring and pidfd_getfd.
NOT_IN_DOCKER = {
    "x86_64": "103 134 136 139 153 155-156 163-185 212 227 236-239 246 248-250 256 272 279 298 "
    "300 304 308 312-313 320-321 323",
    "aarch64": "18 39-42 58 60 89 97 104-106 112 116 142 161-162 170 217-219 224-225 235-239 241 "
    "262 265 268 272-273 280 282 294",
}[MACHINE] + " 425-433 438 440 442-443 450 457-461"
DOCKERS_CAPABILITIES = 0xA80425FB
# These have one number on every architecture.
MOUNT_API = (428, 429, 430, 431, 432, 433, 442)
CLONE3, LANDLOCK = 435, (444, 445, 446)
NEW_MOUNTS, NEW_USER, ANY_NAMESPACE = 0x20000, 0x10000000, 0x7E020000
SET_INTERFACE_FLAGS, GET_AUXV = 0x8914, 0x41555856
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06

libc = ctypes.CDLL(None, use_errno=True)


def landlock_abi():
    """The ABI of this machine's kernel."""
    return libc.syscall(LANDLOCK[0], None, ctypes.c_size_t(0), 1)


def check(status):
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def refuse(call, code=errno.EPERM, when=None):
    """The filter's steps that fail `call`: always, or `when=(argument, test, value)`."""
    steps = [(RETURN, 0, 0, 0x50000 | code)]
    if when:
        argument, test, value = when
        steps = [(LOAD, 0, 0, 16 + 8 * argument), (test, 0, 1, value), *steps]
    return [(LOAD, 0, 0, 0), (IF_EQUAL, 0, len(steps), call), *steps]


def install(*refusals):
    steps = [step for refusal in refusals for step in refusal] + [(RETURN, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    no_new_privileges, seccomp = 38, 22
    check(libc.prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    check(libc.prctl(seccomp, ctypes.c_ulong(2), program))


def no_mounts():
    return [refuse(call) for call in (CALLS["mount"], CALLS["pivot_root"], *MOUNT_API)]


def ubuntu():
    """A user namespace can be made, but gives no right to mount or to bring up loopback."""
    install(*no_mounts(), refuse(CALLS["ioctl"], when=(1, IF_EQUAL, SET_INTERFACE_FLAGS)))


def docker():
    """Docker's default seccomp profile and capabilities: no namespace can be made."""
    spans = [[int(end) for end in span.split("-")] for span in NOT_IN_DOCKER.split()]
    absent = [refuse(call) for span in spans for call in range(span[0], span[-1] + 1)]
    drop_from_bounding_set, vsock, no_randomize = 24, 40, 0x40000
    for capability in range(64):
        if not DOCKERS_CAPABILITIES >> capability & 1:
            # Only root has any to drop.
            libc.prctl(drop_from_bounding_set, ctypes.c_ulong(capability))
    install(
        *absent,
        refuse(CLONE3, errno.ENOSYS),
        refuse(CALLS["clone"], when=(0, IF_ANY_BIT, ANY_NAMESPACE)),
        refuse(CALLS["socket"], when=(0, IF_EQUAL, vsock)),
        refuse(CALLS["personality"], when=(0, IF_EQUAL, no_randomize)),
    )


def no_listener():
    """A filter above holds the one listener that a process can have, as under WSL2."""
    new_listener = 8
    install(refuse(CALLS["seccomp"], errno.EBUSY, when=(1, IF_ANY_BIT, new_listener)))


def landlock_only():
    """There are neither namespaces nor a broker."""
    docker()
    no_listener()


def masked_proc():
    """A part of /proc is covered, so the kernel refuses a fresh one."""
    user, group = os.geteuid(), os.getegid()
    check(libc.unshare(NEW_USER | NEW_MOUNTS))
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    bind = ctypes.c_ulong(0x1000)
    check(libc.mount(b"/dev/null", b"/proc/uptime", None, bind, None))


def no_landlock():
    install(*(refuse(call, errno.ENOSYS) for call in LANDLOCK))


def no_auxv():
    """As before Linux 6.4, only /proc tells a process its auxiliary vector."""
    install(refuse(CALLS["prctl"], errno.EINVAL, when=(0, IF_EQUAL, GET_AUXV)))


MAKERS = {
    maker.__name__.replace("_", "-"): maker
    for maker in (ubuntu, docker, no_listener, landlock_only, masked_proc, no_landlock, no_auxv)
}


def launcher(kind):
    """The words to put before a command, to run it on that kind of host."""
    assert kind == "full" or kind in MAKERS
    return [] if kind == "full" else [sys.executable, "-IS", __file__, kind]


if __name__ == "__main__":
    MAKERS[sys.argv[1]]()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
