"""Measures toolpen beside a peer, and formats the pair as a row of the table."""

import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

TABLE_HEAD = "| Work | toolpen | Peer | Peer's figure | Ratio | Target |\n|---|--:|---|--:|--:|---|"
# An agent thinks between calls, so caches cool and cores go idle.
AGENT_PAUSE = 0.030
WARM_UP_ROUNDS = 10

Action = Callable[[], object]


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    ours: float
    theirs: float
    unit: str = "ms"
    max_ratio: float | None = None
    max_figure: float | None = None

    def markdown(self) -> str:
        ratio = self.ours / self.theirs
        limits = [(ratio, self.max_ratio, "×"), (self.ours, self.max_figure, f" {self.unit}")]
        targets = [
            f"≤ {limit:g}{unit}: {'met' if value <= limit else 'MISSED'}"
            for value, limit, unit in limits
            if limit is not None
        ]
        ours, theirs = (f"{value:.2f} {self.unit}" for value in (self.ours, self.theirs))
        cells = [self.work, ours, self.peer, theirs, f"{ratio:.2f}×", "; ".join(targets) or "none"]
        return f"| {' | '.join(cells)} |"


def times_ms(
    ours: Action, theirs: Action, rounds: int, pause: float
) -> tuple[list[float], list[float]]:
    """Times the two in turn, so that a drift in the machine's speed falls on both alike."""
    our_times: list[float] = []
    their_times: list[float] = []
    for _ in range(WARM_UP_ROUNDS + rounds):
        for action, times in ((ours, our_times), (theirs, their_times)):
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            action()
            times.append((time.perf_counter() - start) * 1000)
    return our_times[WARM_UP_ROUNDS:], their_times[WARM_UP_ROUNDS:]


def median_ms(
    ours: Action, theirs: Action, *, rounds: int, pause: float = 0
) -> tuple[float, float]:
    our_times, their_times = times_ms(ours, theirs, rounds, pause)
    return statistics.median(our_times), statistics.median(their_times)


def as_an_agent(
    work: str,
    peer: str,
    ours: Action,
    theirs: Action,
    max_ratio: float,
    rounds: int = 200,
    *,
    max_hurried: float | None = None,
) -> Iterator[Row]:
    """The median with a pause before each call, then its 99th percentile, then with no pause."""
    paced = times_ms(ours, theirs, rounds, AGENT_PAUSE)
    yield Row(work, peer, *_of_each(statistics.median, paced), max_ratio=max_ratio)
    slowest = _of_each(lambda times: statistics.quantiles(times, n=100)[98], paced)
    yield Row("… 99th percentile", peer, *slowest)
    # Not in turn, or the peer's time would be a pause in which toolpen gets ready.
    hurried = [times_ms(action, lambda: None, rounds, 0)[0] for action in (ours, theirs)]
    yield Row("… back to back", peer, *_of_each(statistics.median, hurried), max_ratio=max_hurried)


def _of_each(
    figure: Callable[[list[float]], float], both: Sequence[list[float]]
) -> tuple[float, float]:
    return figure(both[0]), figure(both[1])


def process_tree(pid: int) -> list[int]:
    """`pid` and all its descendants."""
    children: dict[int, list[int]] = {}
    for other in filter(str.isdigit, os.listdir("/proc")):
        try:
            parent = int(Path(f"/proc/{other}/stat").read_bytes().rpartition(b")")[2].split()[1])
        except OSError:
            continue  # It ended while we looked.
        children.setdefault(parent, []).append(int(other))
    tree = [pid]
    for member in tree:
        tree.extend(children.get(member, []))
    return tree


def pss_mb(pids: list[int], key: str = "Pss") -> float:
    """The proportional set size of these processes together, in millions of bytes."""
    kibibytes = sum(
        int(line.split()[1])
        for member in pids
        for line in Path(f"/proc/{member}/smaps_rollup").read_text().splitlines()
        if line.startswith(f"{key}:")
    )
    return kibibytes * 1024 / 1e6


def peak_mb(pid: int) -> float:
    """The sum of the peak resident sizes in a process tree."""
    kibibytes = 0
    for member in process_tree(pid):
        try:
            lines = Path(f"/proc/{member}/status").read_text().splitlines()
        except OSError:
            continue  # It ended while we looked.
        kibibytes += sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))
    return kibibytes * 1024 / 1e6
