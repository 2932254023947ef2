"""Makes the environments to evaluate in, and checks that they fit the data."""

from typing import Any

import gymnasium
import numpy as np

from offline_jax.console import say
from offline_jax.data.dataset import Bounds, Dataset, checked_bounds
from offline_jax.data.layout import Layout
from offline_jax.errors import InputError, first_line

FALLBACK_TIME_LIMIT = 1_000


def make_environments(env_id: str, dataset: Dataset, count: int, max_steps: int = 0) -> list[gymnasium.Env]:
    """`count` copies of `env_id` or, if that is empty, of the dataset's own. None if that is not here."""
    own = dataset.env
    if env_id:
        if own and own.id != env_id:
            say(f"Evaluating in {env_id}, though the data comes from {own.id}.")
        kwargs = own.kwargs if own and own.id == env_id else {}
        return [_make(env_id, kwargs, dataset, max_steps) for _ in range(count)]

    if own is None:
        reason = "The data names no environment."
    elif own.id not in gymnasium.registry:
        reason = f"The data's environment, {own.id}, is not registered here."
    elif own.wrappers:
        reason = f"The data was collected through wrappers ({', '.join(own.wrappers)}), which are never run."
    else:
        try:
            return [_make(own.id, own.kwargs, dataset, max_steps) for _ in range(count)]
        except InputError as error:
            reason = str(error)
    say(f"{reason} There will be no rollouts; to have them, set `env` to a Gymnasium id.")
    return []


def action_bounds(dataset: Dataset, envs: list[gymnasium.Env]) -> Bounds:
    """The dataset's declared bounds, within the environment's."""
    low, high = dataset.action_bounds
    if not envs:
        return low, high
    space: Any = envs[0].action_space
    env_low, env_high = checked_bounds((space.low, space.high), len(low))
    return np.clip(low, env_low, env_high), np.clip(high, env_low, env_high)


def _make(env_id: str, kwargs: dict[str, Any], dataset: Dataset, max_steps: int) -> gymnasium.Env:
    kwargs = kwargs | ({"max_episode_steps": max_steps} if max_steps else {})
    try:
        env = gymnasium.make(env_id, **kwargs)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, OSError) as error:
        raise InputError(f"Cannot make the environment {env_id}: {first_line(error)}") from error
    if misfit := _misfit(env, dataset):
        raise InputError(f"The environment {env_id} does not fit the data: {misfit}.")
    has_time_limit = env.spec is not None and env.spec.max_episode_steps is not None
    return env if has_time_limit else gymnasium.wrappers.TimeLimit(env, FALLBACK_TIME_LIMIT)


def _misfit(env: gymnasium.Env, dataset: Dataset) -> str | None:
    layout, space = Layout.of(env.observation_space.sample(), leading_axes=0), env.action_space
    if layout != dataset.layout:
        return f"its observations have shape {layout}, and the data's {dataset.layout}"
    if not isinstance(space, gymnasium.spaces.Box) or space.low.size != dataset.actions.shape[1]:
        return f"its action space is {space}, and the data has {dataset.actions.shape[1]} continuous actions"
    outside = dataset.share_outside(checked_bounds((space.low, space.high), space.low.size))
    # Unclipped exploration noise can put half of a saturated controller's actions outside.
    if outside > 0.75:
        return f"{outside:.0%} of the logged actions lie outside its action space, {space}"
    return None
