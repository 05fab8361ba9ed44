"""A grant to a running session, beside a new session, and what being open to grants costs."""

import subprocess
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from measure import Row, median_ms
from scratch import CannotMeasure, Host

sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))
import toolpen

MAX_GRANT_MS = 50


def run(host: Host) -> Iterator[Row]:
    numbers, outside = count(), host.workspace.parent / "granted"
    outside.mkdir()
    policies = {name: outside / f"{name}.toml" for name in ("true", "false")}
    for name, path in policies.items():
        path.write_text(f'version = 1\nextends = "workspace"\n[sandbox]\nfixed = {name}\n')

    def session(fixed: str = "false") -> toolpen.Session:
        return toolpen.Session(
            binary=host.toolpen, env=host.env, workspace=host.workspace, policy=policies[fixed]
        )

    def start(fixed: str = "false") -> None:
        with session(fixed) as pen:
            pen.exec(["true"])

    def allow(access: str, target: object) -> None:
        command = [host.toolpen, "allow", access, str(target)]
        subprocess.run(command, cwd=host.workspace, env=host.env, check=True, capture_output=True)

    def allow_folder(pen: toolpen.Session) -> None:
        folder = outside / str(next(numbers))
        folder.mkdir()
        allow("read", folder)
        if pen.exec(["test", "-d", folder]).exit_code != 0:
            raise CannotMeasure("a grant had no effect")

    def allow_host(pen: toolpen.Session) -> None:
        allow("host", f"host{next(numbers)}.example.com")
        pen.exec(["true"])

    for what, grant in [("folder", allow_folder), ("host", allow_host)]:
        with session() as pen:
            times = median_ms(lambda grant=grant, pen=pen: grant(pen), start, rounds=15)  # type: ignore[misc]
        name = f"`toolpen allow` of a {what}, and the next call"
        yield Row(name, "a new session", *times, max_figure=MAX_GRANT_MS)
    times = median_ms(start, lambda: start("true"), rounds=60)
    yield Row("A session that takes grants and gets none", "`fixed = true`", *times, max_ratio=1.05)
