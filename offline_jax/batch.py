"""The rows that an update learns from."""

from collections.abc import Mapping
from typing import NamedTuple

from jax import Array


class Batch(NamedTuple):
    """Scaled transitions, one per row. Actions lie in [-1, 1]."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    continues: Array  # 0 after a termination; 1 otherwise, at a time limit too
    extras: Mapping[str, Array]  # further numbers that the buffer keeps for each row
