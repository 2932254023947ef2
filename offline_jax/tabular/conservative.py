"""CQL's evaluation of a fixed policy with exact backups, and the tighter bound."""

import numpy as np

from offline_jax.errors import InputError
from offline_jax.tabular.mdp import MDP


def chi_square(policy: np.ndarray, behaviour: np.ndarray) -> np.ndarray:
    """Pearson's divergence in each state, sum_a pi^2 / pi_b - 1."""
    return np.sum(policy**2 / behaviour, axis=1) - 1


def conservative_values(
    mdp: MDP, policy: np.ndarray, behaviour: np.ndarray, alpha: float, max_delta: float = 0.0
) -> np.ndarray:
    """V at the fixed point Q = y - alpha (pi / pi_b - 1 - delta), with delta = min(chi2, `max_delta`).

    `alpha` is half of `agent.penalty_weight`. A `max_delta` of 0 is CQL.
    """
    policy, behaviour = mdp.checked(policy), mdp.checked(behaviour)
    if behaviour.min() == 0 or min(alpha, max_delta) < 0:
        raise InputError("The behaviour must give every action a chance, and alpha and max_delta must not be negative.")
    delta = np.minimum(chi_square(policy, behaviour), max_delta)
    return mdp.with_rewards(mdp.rewards - alpha * (policy / behaviour - 1 - delta[:, None])).values(policy)
