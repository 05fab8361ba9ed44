"""`exec`, `read_bytes` and `write_bytes` from Python, beside doing the same on the host."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import Row, as_an_agent, median_ms, peak_mb, process_tree
from scratch import CannotMeasure, Host, program

sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))
import toolpen

SIZE = 100 << 20
MAX_ADDED_MS = 1500


def run(host: Host) -> Iterator[Row]:
    true, data = program("true", "coreutils"), os.urandom(SIZE)
    copy = host.workspace / "copy.bin"
    with toolpen.Session(binary=host.toolpen, env=host.env) as pen:
        server = process_tree(os.getpid())[1]
        yield from as_an_agent(
            "`exec` of `true`",
            "`subprocess.run`",
            lambda: _check(pen.exec([true]).exit_code == 0),
            lambda: subprocess.run([true], capture_output=True, env=host.env, check=True),
            max_ratio=1.5,
        )
        before = peak_mb(server)
        for work, ours, theirs in [
            ("write_bytes", lambda: pen.write_bytes("a.bin", data), lambda: copy.write_bytes(data)),
            ("read_bytes", lambda: pen.read_bytes("a.bin"), copy.read_bytes),
        ]:
            times = median_ms(ours, theirs, rounds=3)
            limit = round(times[1] + MAX_ADDED_MS)
            yield Row(f"`{work}` of 100 MiB", "Python on the host", *times, max_figure=limit)
        _check(pen.read_bytes("a.bin") == data)
        yield Row(
            "… toolpen's peak memory", "the session before", peak_mb(server), before, unit="MB"
        )


def _check(is_right: bool) -> None:
    if not is_right:
        raise CannotMeasure("a call gave a wrong result")
