"""Refuses, before reading it, a source that could not be held."""

import contextlib
from pathlib import Path

import psutil

from offline_jax.errors import InputError

PEAK_FACTOR = 1.6  # of loading, over the size of the arrays that it makes
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available() -> int:
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # there is no such file, or it says "max"
        return min(free, int(CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free


def require(rows: int, observation_size: int, action_size: int) -> None:
    needed = PEAK_FACTOR * 4 * rows * (2 * observation_size + action_size + 2)
    if needed > available():
        raise InputError(
            f"About {rows:,} rows of {observation_size:,} observations need {needed / 1e9:.3g} GB of memory, and "
            f"{available() / 1e9:.3g} GB is free. Use fewer rows or columns, or a larger machine."
        )
