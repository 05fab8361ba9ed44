"""A whole sandbox, built and torn down around `true`, beside bubblewrap's.

It is made once by a new toolpen, and once as a session of a server that is already running.
Sessions come one at a time, so twice the peer's time is half of its starts in a second.
"""

import os
from collections.abc import Iterator

from measure import Row, as_an_agent, median_ms
from scratch import Host, Session, program


def run(host: Host) -> Iterator[Row]:
    if os.geteuid() != 0:
        yield from compare(host, "ordinary user")
        return
    yield from compare(host, "root")
    with host.as_ordinary_user():
        rows = list(compare(host, "ordinary user"))
    yield from rows


def compare(host: Host, user: str) -> Iterator[Row]:
    bubblewrap = [
        program("bwrap", "bubblewrap"),
        *("--unshare-all", "--die-with-parent", "--ro-bind", "/", "/"),
        *("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"),
        *("--bind", str(host.workspace), str(host.workspace)),
    ]
    yield from as_an_agent(
        f"Cold `toolpen run -- true`, {user}",
        "`bwrap --unshare-all`",
        lambda: host.spawn(host.toolpen, "run", "--", "true"),
        lambda: host.spawn(*bubblewrap, "--", "true"),
        max_ratio=1.2,
        rounds=100,
    )
    with host.session() as server:
        times = median_ms(
            lambda: visit(server), lambda: host.spawn(*bubblewrap, "--", "true"), rounds=100
        )
    work = f"A session opened, used once and closed, {user}"
    yield Row(work, "`bwrap --unshare-all`", *times, max_ratio=2)


def visit(server: Session) -> None:
    handle = server.call("session_open")["session"]
    server.call("terminal", session=handle, command="true")
    server.call("session_close", session=handle)
