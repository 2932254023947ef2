"""The theory of BCQ and CQL on finite MDPs, in float64 numpy. `docs/tabular.md` has the statements."""

from offline_jax.tabular.batches import (
    FiniteBatch,
    bcql,
    error_by_recurrence,
    extrapolation_error,
    kernel_values,
    q_learning,
    total_error,
    two_state_example,
)
from offline_jax.tabular.conservative import chi_square, conservative_values
from offline_jax.tabular.mdp import MDP, greedy

__all__ = [
    "MDP",
    "FiniteBatch",
    "bcql",
    "chi_square",
    "conservative_values",
    "error_by_recurrence",
    "extrapolation_error",
    "greedy",
    "kernel_values",
    "q_learning",
    "total_error",
    "two_state_example",
]
