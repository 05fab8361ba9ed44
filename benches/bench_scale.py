"""Each tool on ten times its usual input, beside the usual one.

A ratio up to 10 means that time grows no faster than the job. The last row is the growth of the
session's peak resident memory over all of them.
"""

from collections.abc import Callable, Iterator
from functools import partial

from measure import Row, median_ms, peak_mb
from scratch import Host

LINE = "a line of ordinary length, as source files have\n"
Arguments = dict[str, object]


def run(host: Host) -> Iterator[Row]:
    for size in (1, 10):
        (host.workspace / f"{size}.txt").write_text(LINE * 200 * size + "last\n")
        for n in range(1100 * size):
            path = host.workspace / f"tree{size}/{n // 20}/{n}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(LINE * 50)
    task = {"content": "Do it", "status": "pending"}
    works: dict[str, tuple[str, Callable[[int], Arguments]]] = {
        "read_file": ("lines", lambda n: {"path": f"{n}.txt", "limit": 2000}),
        "write_file": ("lines", lambda n: {"path": f"new{n}.txt", "content": LINE * 200 * n}),
        "patch": (
            "lines",
            lambda n: {"path": f"{n}.txt", "old_string": "last", "new_string": "last."},
        ),
        "search_files": ("files", lambda n: {"pattern": "needle", "path": f"tree{n}"}),
        "terminal": ("output", lambda n: {"command": f"cat {n}.txt"}),
        "execute_code": ("code", lambda n: {"code": "value = len('text') + 1\n" * 50 * n}),
        "todo": ("tasks", lambda n: {"todos": [{"id": str(i), **task} for i in range(10 * n)]}),
    }
    with host.session() as session:
        for tool, (_, arguments) in works.items():
            session.call(tool, **arguments(1))
        usual = peak_mb(session.pid)
        for tool, (what, arguments) in works.items():
            large, small = (partial(session.call, tool, **arguments(n)) for n in (10, 1))
            times = median_ms(large, small, rounds=30)
            yield Row(f"`{tool}`, ten times the {what}", "the usual input", *times, max_ratio=10)
        yield Row(
            "Peak resident after those",
            "the session before",
            peak_mb(session.pid),
            usual,
            unit="MB",
        )
