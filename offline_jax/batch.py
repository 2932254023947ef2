"""The rows that an update learns from."""

from typing import NamedTuple

from jax import Array


class Batch(NamedTuple):
    """Scaled transitions, one per row. Actions lie in [-1, 1]."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    continues: Array  # 0 after a termination; 1 otherwise, at a time limit too
