"""A whole sandbox, built and torn down around `true`, beside bubblewrap's."""

import os
from collections.abc import Iterator

from measure import Row, as_an_agent
from scratch import Host, program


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
