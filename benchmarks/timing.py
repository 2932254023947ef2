"""What we and the peer share: the data, and the way that a job is timed. It needs only numpy."""

import functools
import json
import subprocess
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Job = Callable[[], float]  # does some work to its end, and returns how many units that was
SHAPES = {"hopper": (11, 3), "walker": (17, 6), "humanoid": (348, 17)}
ROWS = {"10k": 10_000, "1M": 1_000_000, "10M": 10_000_000}
EPISODE_LENGTH = 1_000
REPLY = "reply:"  # marks the peer's answers among its own log lines


@functools.lru_cache(1)
def make_arrays(size: str) -> dict[str, np.ndarray]:
    """`size` is like "hopper-10k"."""
    shape, _, rows = size.partition("-")
    rng, (observations, actions), count = np.random.default_rng(0), SHAPES[shape], ROWS[rows]
    return {
        "observations": rng.standard_normal((count, observations), np.float32),
        "actions": 2 * rng.random((count, actions), np.float32) - 1,
        "rewards": rng.standard_normal(count, np.float32),
        "terminals": np.arange(1, count + 1) % EPISODE_LENGTH == 0,
    }


def once(work: Callable[[], object], units: float = 1) -> Job:
    def job() -> float:
        work()
        return units

    return job


def seconds_per_unit(job: Job, at_least: float) -> float:
    started, units = time.perf_counter(), 0.0
    while not units or time.perf_counter() - started < at_least:
        units += job()
    return (time.perf_counter() - started) / units


def ask(peer: subprocess.Popen, request: Any) -> Any:
    assert peer.stdin and peer.stdout
    print(json.dumps(request), file=peer.stdin, flush=True)
    for line in peer.stdout:
        if line.startswith(REPLY):
            return json.loads(line.removeprefix(REPLY))
    raise SystemExit(f"d3rlpy failed at {request!s:.100}.")
