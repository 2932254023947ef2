"""Finds the environment to evaluate in, checks that it fits, and makes it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from offline_jax.console import say
from offline_jax.data.dataset import Bounds, Dataset, EnvRecord, checked_bounds
from offline_jax.data.layout import Layout
from offline_jax.errors import InputError, first_line
from offline_jax.evaluation import d4rl  # noqa: F401 (it registers its environments)

FALLBACK_TIME_LIMIT = 1_000


def find_environment(env_id: str, dataset: Dataset, max_steps: int = 0) -> EnvRecord | None:
    """`env_id` or, if that is empty, the dataset's own. None if that is not here."""
    own = dataset.env
    if env_id:
        if own and own.id != env_id:
            say(f"Evaluating in {env_id}, though the data comes from {own.id}.")
        return _checked(env_id, own.kwargs if own and own.id == env_id else {}, dataset, max_steps)

    if own is None:
        reason = "The data names no environment."
    elif own.id not in gymnasium.registry:
        reason = f"The data's environment, {own.id}, is not registered here."
    elif own.wrappers:
        reason = f"The data was collected through wrappers ({', '.join(own.wrappers)}), which are never run."
    else:
        try:
            return _checked(own.id, own.kwargs, dataset, max_steps)
        except InputError as error:
            reason = str(error)
    say(f"{reason} There will be no rollouts; to have them, set `env` to a Gymnasium id.")
    return None


@contextlib.contextmanager
def open_environments(record: EnvRecord | None, count: int, **kwargs: Any) -> Iterator[list[gymnasium.Env]]:
    """`count` copies, each with a time limit. Empty without a record."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(_make(record, kwargs)) for _ in range(count)] if record else []


def time_limit(record: EnvRecord) -> int:
    with open_environments(record, 1) as [env]:
        return (env.spec and env.spec.max_episode_steps) or FALLBACK_TIME_LIMIT


def action_bounds(dataset: Dataset, envs: list[gymnasium.Env]) -> Bounds:
    """The dataset's declared bounds, within the environment's."""
    low, high = dataset.action_bounds
    if not envs or dataset.action_labels is not None:
        return low, high
    space: Any = envs[0].action_space
    env_low, env_high = checked_bounds((space.low, space.high), len(low))
    return np.clip(low, env_low, env_high), np.clip(high, env_low, env_high)


def check_fit(env: gymnasium.Env, env_id: str, layout: Layout, actions: np.ndarray) -> None:
    """`actions` are rows of those that the environment should take."""
    if misfit := _misfit(env, layout, actions):
        raise InputError(f"The environment {env_id} does not fit the data: {misfit}.")


def _checked(env_id: str, kwargs: dict[str, Any], dataset: Dataset, max_steps: int) -> EnvRecord:
    record = EnvRecord(env_id, kwargs | ({"max_episode_steps": max_steps} if max_steps else {}), [])
    with open_environments(record, 1) as [env]:
        check_fit(env, env_id, dataset.layout, dataset.actions)
    return record


def _make(record: EnvRecord, kwargs: dict[str, Any]) -> gymnasium.Env:
    try:
        env = gymnasium.make(record.id, **record.kwargs, **kwargs)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, OSError) as error:
        raise InputError(f"Cannot make the environment {record.id}: {first_line(error)}") from error
    has_time_limit = env.spec is not None and env.spec.max_episode_steps is not None
    return env if has_time_limit else gymnasium.wrappers.TimeLimit(env, FALLBACK_TIME_LIMIT)


def _misfit(env: gymnasium.Env, layout: Layout, actions: np.ndarray) -> str | None:
    own, space = Layout.of(env.observation_space.sample(), leading_axes=0), env.action_space
    if own.parts != layout.parts:
        return f"its observations have shape {own}, and the data's {layout}"
    if actions.ndim == 1:
        labels = np.unique(actions)
        if isinstance(space, gymnasium.spaces.Discrete) and all(label in space for label in labels):
            return None
        remedy = ". If they are amounts, set data.action_type=continuous" * isinstance(space, gymnasium.spaces.Box)
        return f"its action space is {space}, and the data has the discrete actions {labels[:10].tolist()}{remedy}"
    if not isinstance(space, gymnasium.spaces.Box) or space.low.size != actions.shape[1]:
        remedy = ". If they are labels, set data.action_type=discrete" * isinstance(space, gymnasium.spaces.Discrete)
        return f"its action space is {space}, and the data has {actions.shape[1]} continuous actions{remedy}"
    outside = np.mean((actions < space.low.ravel()) | (actions > space.high.ravel()))
    # Unclipped exploration noise can put half of a saturated controller's actions outside.
    if outside > 0.75:
        return f"{outside:.0%} of the logged actions lie outside its action space, {space}"
    return None
