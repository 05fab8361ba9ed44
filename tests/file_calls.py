"""Makes seeded random file calls in a new folder, and prints each result: `SEED COUNT PARENT`."""

import ctypes
import errno
import os
import random
import signal
import stat
import sys
import tempfile

NAMES = ["a", "b", "c", "d"]
FLAGS = ["CREAT", "CREAT", "EXCL", "TRUNC", "APPEND", "DIRECTORY", "NOFOLLOW", "PATH", "CLOEXEC"]
libc = ctypes.CDLL(None, use_errno=True)
dice = random.Random(sys.argv[1])


def path():
    names = dice.choices([*NAMES * 4, "."], k=dice.choice([1, 1, 1, 2, 2, 3]))
    if dice.random() < 0.05:
        names[:0] = [dice.choice(NAMES), ".", "..", ""][: dice.choice([1, 2])]
    return "/".join(names) + "/" * (dice.random() < 0.1)


def mode():
    return dice.choice([0o777, 0o755, 0o750, 0o700, 0o1777])


def describe(status):
    size = status.st_size if not stat.S_ISDIR(status.st_mode) else None
    return oct(status.st_mode), size, status.st_mtime if status.st_mtime < 100 else None


def use(name, flags, mode):
    fd = os.open(name, flags | os.O_NONBLOCK, mode)
    try:
        if flags & (os.O_WRONLY | os.O_RDWR) and not flags & os.O_PATH:
            os.write(fd, b"abc")
        return describe(os.fstat(fd)), describe(os.stat(f"/proc/self/fd/{fd}"))
    finally:
        os.close(fd)


def rename(old, new, flags):
    if libc.renameat2(-100, old.encode(), -100, new.encode(), flags):
        raise OSError(ctypes.get_errno(), "")


def ends_in_slash(name):
    """Whether the path does, or the target of a link that it ends in."""
    for _ in range(40):
        if name.endswith("/") or not os.path.islink(name):
            break
        name = os.path.join(os.path.dirname(name), os.readlink(name))
    return name.endswith("/")


def choose():
    flags = sum({getattr(os, f"O_{name}") for name in dice.sample(FLAGS, dice.randrange(3))})
    return dice.choice(
        [
            *[(use, path(), flags | dice.randrange(3), mode())] * 3,
            *[(os.mkdir, path(), mode())] * 2,
            (os.rmdir, path()),
            (os.unlink, path()),
            (os.symlink, path(), path()),
            (os.link, path(), path()),
            (os.mkfifo, path(), mode()),
            (rename, path(), path(), dice.choice([0, 0, 1, 2])),
            (os.chmod, path(), mode()),
            (os.utime, path(), (1, dice.randrange(100))),
            (os.truncate, path(), dice.randrange(-1, 9)),
            (os.readlink, path()),
            (os.access, path(), dice.randrange(8)),
            (os.stat, path()),
            (os.lstat, path()),
            (os.listdir, path()),
            (os.umask, dice.choice([0, 0o022, 0o077])),
        ]
    )


signal.signal(signal.SIGPIPE, signal.SIG_IGN)
os.umask(0o022)
os.chdir(tempfile.mkdtemp(dir=sys.argv[3]))
for _ in range(int(sys.argv[2])):
    function, *arguments = choose()
    try:
        result = function(*arguments)
    except OSError as error:
        # With a final slash, a call is often wrong in two ways, and the broker may name the other.
        has_slash = any(ends_in_slash(it) for it in arguments if isinstance(it, str))
        result = "failed" if has_slash else errno.errorcode[error.errno]
    if isinstance(result, os.stat_result):
        result = describe(result)
    print(function.__name__, arguments, sorted(result) if isinstance(result, list) else result)
