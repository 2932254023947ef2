"""Extrapolation error made visible: the critic's estimates beside the discounted returns that really follow."""

import functools
import itertools
import math
from typing import Any

import jax
import numpy as np

from offline_jax.data.dataset import EnvRecord, Episode
from offline_jax.deployment.policy import Policy
from offline_jax.evaluation.environments import open_environments, time_limit
from offline_jax.evaluation.rollouts import roll_out, start_seeds, window

COLUMNS = ("value_estimate", "monte_carlo_value")
NEGLIGIBLE, LONGEST_HORIZON = 0.01, 5_000
PAIRS = 256  # a fixed number, so that the critic is compiled once


def horizon(discount: float) -> int:
    """After so many steps, the discount has fallen to 1%."""
    if discount >= 1:
        return LONGEST_HORIZON
    return min(LONGEST_HORIZON, math.ceil(math.log(NEGLIGIBLE) / math.log(max(discount, NEGLIGIBLE))))


def discounted_returns(episode: Episode, discount: float) -> np.ndarray:
    """From each step on. Steps so near a time limit that their return is cut short are left out."""
    backwards = itertools.accumulate(episode.rewards[::-1], lambda later, reward: reward + discount * later)
    returns = np.array(list(backwards))[::-1]
    return returns if episode.terminated else returns[: max(1, len(returns) - horizon(discount))]


def compare_values(env: EnvRecord, policy: Policy, state: Any, episodes: int, seed: int) -> dict[str, float]:
    """Both means, in the user's units, over pairs (s, a) from the policy's own episodes.

    A critic knows no time limit, so the episodes run on past theirs.
    """
    discount = float(policy.hyper.discount)
    longer = env._replace(kwargs=env.kwargs | {"max_episode_steps": time_limit(env) + horizon(discount)})
    with open_environments(longer, episodes) as envs:
        rolled = roll_out(envs, policy, start_seeds(seed, episodes))
    pairs = [(episode, *pair) for episode in rolled for pair in enumerate(discounted_returns(episode, discount))]
    chosen = [pairs[index] for index in np.linspace(0, len(pairs), PAIRS, endpoint=False).astype(int)]
    observations = np.stack([window(own.observations[: step + 1], policy.layout.history) for own, step, _ in chosen])
    actions = np.stack([own.actions[step] for own, step, _ in chosen])
    if policy.action_labels is not None:
        actions = np.searchsorted(policy.action_labels, actions).astype(np.int32)
    inputs = policy.scaling.scale_observations(observations), policy.scaling.scale_actions(actions)
    estimates = _compiled(policy.module.value)(state, *inputs, policy.hyper) / policy.scaling.reward_factor  # type: ignore[attr-defined]
    return dict(zip(COLUMNS, (float(np.mean(estimates)), float(np.mean([value for *_, value in chosen]))), strict=True))


_compiled = functools.cache(jax.jit)
