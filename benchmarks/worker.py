"""What both sides of the update benchmark share: the data, and the way that they are timed."""

import sys
import time
from collections.abc import Callable

import numpy as np

ROWS, OBSERVATION_SIZE, ACTION_SIZE, EPISODE_LENGTH = 100_000, 17, 6, 1_000
UPDATES_PER_CALL = 50
SECONDS_PER_TURN = 2.0
REPLY = "updates per second:"


def make_arrays() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {
        "observations": rng.standard_normal((ROWS, OBSERVATION_SIZE), np.float32),
        "actions": rng.uniform(-1, 1, (ROWS, ACTION_SIZE)).astype(np.float32),
        "rewards": rng.standard_normal(ROWS, np.float32),
        "terminals": np.arange(1, ROWS + 1) % EPISODE_LENGTH == 0,
    }


def serve(run_updates: Callable[[int], object]) -> None:
    """Takes one timed turn for each line of standard input. `run_updates` returns when they are done."""
    run_updates(UPDATES_PER_CALL)  # compiles and warms up
    for _ in sys.stdin:
        started, updates = time.perf_counter(), 0
        while time.perf_counter() - started < SECONDS_PER_TURN:
            run_updates(UPDATES_PER_CALL)
            updates += UPDATES_PER_CALL
        print(REPLY, updates / (time.perf_counter() - started), flush=True)
