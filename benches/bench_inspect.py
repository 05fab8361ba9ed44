"""An Inspect evaluation with a mock model, in toolpen and in Inspect's unconfined `local`."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measure import Row
from scratch import CannotMeasure, Host

REPO = Path(__file__).resolve().parent.parent
SAMPLES = 200
ROUNDS = 3


def run(host: Host) -> Iterator[Row]:
    python = os.environ.get("FRAMEWORKS_PYTHON", "")
    if not os.path.exists(python):
        raise CannotMeasure("Inspect is missing; use benches/run, or set FRAMEWORKS_PYTHON")
    env = host.env | {"PYTHONPATH": str(REPO / "python"), "PATH": f"{host.root}:{host.env['PATH']}"}

    def seconds(sandbox: str) -> float:
        command = [python, str(REPO / "benches/peers/evaluate.py"), sandbox, str(SAMPLES)]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode:
            raise CannotMeasure(f"the evaluation in {sandbox} failed: {done.stderr[-2000:]}")
        return float(done.stdout.split()[-1])

    ours, theirs = zip(
        *[(seconds("toolpen"), seconds("local")) for _ in range(ROUNDS)], strict=True
    )
    work = f"Inspect, {SAMPLES} samples of one command"
    yield Row(work, "its `local` sandbox", median(ours), median(theirs), unit="s", max_ratio=1.5)
