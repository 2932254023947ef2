"""The rows that an update learns from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jax import Array


class Transitions(NamedTuple):
    """Columns in the user's units, in numpy or JAX."""

    observations: Any
    actions: Any
    rewards: Any
    next_observations: Any
    terminations: Any
    extras: Mapping[str, Any]  # further numbers for each row


class Batch(NamedTuple):
    """Scaled transitions, one per row. Actions lie in [-1, 1]; discrete ones are one-hot."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    continues: Array  # 0 after a termination; else 1, at a time limit too, or gamma^(m - 1) if the row spans m steps
    extras: Mapping[str, Array]
