"""What policies are worth, judged from the log alone."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from offline_jax import settings
from offline_jax.algorithms.common import Algorithm
from offline_jax.batch import Transitions
from offline_jax.config import EstimateSettings
from offline_jax.console import progress_bar
from offline_jax.data.dataset import Dataset
from offline_jax.data.replay_buffer import ReplayBuffer
from offline_jax.data.scaling import Scaling
from offline_jax.deployment.policy import Policy
from offline_jax.errors import InputError
from offline_jax.evaluation import fitted_q
from offline_jax.training.learner import Learner

BATCH_SIZE, HIDDEN_SIZES, TARGET_RATE = 256, (128, 128), 0.1
POLICIES_AT_ONCE = 16  # each drawn row carries all of their actions
LONGEST_HORIZON = 1_000
IGNORED_TAIL = 0.01  # steps that are discounted below this lie beyond the horizon
FEWEST_EPISODES, MOST_STARTS = 10, 2_000


class Estimate(NamedTuple):
    """Values are discounted, in the reward's units, and averaged over the log's starting states."""

    value: float
    spread: float  # the standard deviation over independent critics; it does not cover their shared bias
    logged_value: float | None  # what the logged episodes earned from there; None if the rows are shuffled
    action_distance: float  # from the logged action: the mean share of the range, or the share of other labels


class Starts(NamedTuple):
    rows: np.ndarray
    steps_left: np.ndarray
    logged_value: float | None


def estimate_values(policies: Sequence[Policy], dataset: Dataset, **options: Any) -> list[Estimate]:
    """Fitted Q evaluation of each policy. `options` are a config's `estimate.*` keys."""
    checked = settings.build(EstimateSettings, options, "estimate.")
    for policy in policies:
        if policy.layout.parts != dataset.layout.parts or policy.layout.history != dataset.layout.history:
            raise InputError(f"A policy takes observations {policy.layout}, and the data has {dataset.layout}.")
    chunks = [policies[start : start + POLICIES_AT_ONCE] for start in range(0, len(policies), POLICIES_AT_ONCE)]
    return [estimate for chunk in chunks for estimate in _estimate(chunk, dataset, checked)]


def find_starts(dataset: Dataset, discount: float) -> Starts:
    """Episodes' first rows, each with the steps until its time limit. A log with few episodes starts all along them."""
    fading = math.log(IGNORED_TAIL) / math.log(discount) if 0 < discount < 1 else LONGEST_HORIZON if discount else 1
    horizon = min(math.ceil(fading), LONGEST_HORIZON)
    rows, is_whole = dataset.episode_ends - dataset.episode_lengths, dataset.has_whole_episodes()
    if len(rows) < FEWEST_EPISODES or not is_whole:
        rows = np.arange(len(dataset))
    rows = rows[:: math.ceil(len(rows) / MOST_STARTS)]
    if not is_whole:
        return Starts(rows, np.full(len(rows), horizon), None)

    ends = dataset.episode_ends[np.searchsorted(dataset.episode_ends, rows, side="right")]
    lengths = np.minimum(ends - rows, horizon)
    weights = discount ** np.arange(horizon)
    earned = [dataset.rewards[row : row + length] @ weights[:length] for row, length in zip(rows, lengths, strict=True)]
    # Another policy might outlast an episode that terminated, though not the time limit that ended the longest.
    longest = dataset.episode_lengths.argmax()
    limit = horizon if dataset.terminations[dataset.episode_ends[longest] - 1] else dataset.episode_lengths[longest]
    return Starts(rows, np.where(dataset.terminations[ends - 1], min(horizon, limit), lengths), float(np.mean(earned)))


def _estimate(policies: Sequence[Policy], dataset: Dataset, options: EstimateSettings) -> list[Estimate]:
    scaling, starts = Scaling.fit(dataset), find_starts(dataset, options.discount)
    rows = np.sort(np.random.default_rng(0).choice(len(dataset), min(len(dataset), options.rows), replace=False))
    columns: Transitions = ReplayBuffer.from_dataset(dataset, scaling=scaling).take(rows)

    def actions(policy: Policy, observations: np.ndarray) -> np.ndarray:
        """Scaled as the log's are, which need not be the policy's own scaling."""
        chosen, labels = policy(observations), dataset.action_labels
        if chosen.shape[1:] != dataset.actions.shape[1:] or not (labels is None or np.isin(chosen, labels).all()):
            raise InputError("A policy takes actions of a kind that the data does not hold.")
        return scaling.scale_actions(chosen if labels is None else np.searchsorted(labels, chosen))

    with progress_bar("Acting on the log", len(policies), "policies", policies) as each:
        next_actions = np.stack([actions(policy, columns.next_observations) for policy in each], axis=1)
    buffer = ReplayBuffer(columns._replace(extras={"next_actions": next_actions}), scaling, len(rows))
    hyper = _hyper(scaling.reward_factor * dataset.rewards, bool(dataset.terminations.any()), starts, options)
    hypers = [hyper.replace(policy=float(place)) for place in range(len(policies)) for _ in range(options.critics)]
    learner = Learner(cast(Algorithm, fitted_q), hypers, [*range(options.critics)] * len(policies), buffer, BATCH_SIZE)
    with progress_bar("Estimating values", options.steps, "updates") as bar:
        while learner.step < options.steps:
            learner.advance(min(200, options.steps - learner.step))
            bar.update(learner.step - bar.n)

    critics = jax.tree.map(
        lambda leaf: leaf.reshape(len(policies), -1, *leaf.shape[1:]), learner.states().critic.params
    )
    first = dataset.observations[starts.rows]
    sample = slice(None, None, math.ceil(len(rows) / MOST_STARTS))
    estimates = []
    for place, policy in enumerate(policies):
        inputs = scaling.scale_observations(first), actions(policy, first), starts.steps_left.astype(np.float32)
        own = jax.tree.map(lambda leaf: leaf[place], critics)  # noqa: B023
        values = np.float64(_values(own, *inputs, hyper)).mean(axis=1) / float(scaling.reward_factor)
        differences = np.abs(
            actions(policy, columns.observations[sample]) - scaling.scale_actions(columns.actions[sample])
        )
        distance = differences.mean() / 2 if dataset.action_labels is None else differences.max(axis=1).mean()
        estimates.append(
            Estimate(float(values.mean()), float(values.std(ddof=1)), starts.logged_value, float(distance))
        )
    return estimates


def _hyper(rewards: np.ndarray, terminates: bool, starts: Starts, options: EstimateSettings) -> fitted_q.Hyper:
    extremes = [float(rewards.min()), float(rewards.max())] + [0.0] * terminates
    return fitted_q.Hyper(
        hidden_sizes=HIDDEN_SIZES,
        discount=options.discount,
        target_rate=TARGET_RATE,
        horizon=float(starts.steps_left.max()),
        steps=float(options.steps),
        mean_reward=float(rewards.mean()),
        lowest_reward=min(extremes),
        highest_reward=max(extremes),
    )


_values = jax.jit(jax.vmap(fitted_q.value, (0, None, None, None, None)))
