"""Episodes in several environments at once, with one call of the policy per step."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from offline_jax.data.dataset import Episode
from offline_jax.data.layout import Layout
from offline_jax.deployment.policy import Policy

Actor = Callable[[np.ndarray], np.ndarray]  # [rows, observation] -> [rows, action]


def roll_out(envs: Sequence[gymnasium.Env], actor: Actor, seeds: Sequence[int]) -> list[Episode]:
    """One whole episode in each environment. Each must have a time limit."""
    layout = Layout.of(envs[0].observation_space.sample(), leading_axes=0)
    starts = [env.reset(seed=int(seed))[0] for env, seed in zip(envs, seeds, strict=True)]
    observations = [[_row(start, layout)] for start in starts]
    actions: list[list[np.ndarray]] = [[] for _ in envs]
    rewards: list[list[Any]] = [[] for _ in envs]
    terminated = [False] * len(envs)
    action_shape = envs[0].action_space.shape or ()
    history = actor.layout.history if isinstance(actor, Policy) else 1

    running = list(range(len(envs)))
    while running:
        chosen = actor(np.stack([window(observations[index], history) for index in running]))
        for index, action in zip(tuple(running), chosen, strict=True):
            observation, reward, terminated[index], truncated, _ = envs[index].step(action.reshape(action_shape)[()])
            observations[index].append(_row(observation, layout))
            actions[index].append(action)
            rewards[index].append(reward)
            if terminated[index] or truncated:
                running.remove(index)
    return [
        Episode(np.stack(seen), np.stack(done), np.array(earned, np.float64), bool(ended))
        for seen, done, earned, ended in zip(observations, actions, rewards, terminated, strict=True)
    ]


def start_seeds(seed: int, count: int, skip: int = 0) -> list[int]:
    """`seed` gives a series of starting states, whose first `skip` are passed over."""
    return np.random.SeedSequence(seed).generate_state(skip + count)[skip:].tolist()


def episode_returns(envs: Sequence[gymnasium.Env], actor: Actor, seed: int, skip: int = 0) -> np.ndarray:
    """The return in each environment."""
    return np.array([episode.rewards.sum() for episode in roll_out(envs, actor, start_seeds(seed, len(envs), skip))])


def window(seen: list[np.ndarray] | np.ndarray, history: int) -> np.ndarray:
    """What a policy that stacks observations sees after these."""
    return seen[-1] if history == 1 else np.concatenate([*[seen[0]] * (history - len(seen)), *seen[-history:]])


def _row(observation: Any, layout: Layout) -> np.ndarray:
    # A copy, because some environments reuse their observation's memory.
    if isinstance(observation, np.ndarray):
        return observation.astype(np.float32).ravel()
    return layout.flatten(np.atleast_1d(observation) if np.isscalar(observation) else observation).flatten()
