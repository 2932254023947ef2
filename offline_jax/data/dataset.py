"""The dataset that every reader ends in, and its checks."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from offline_jax.data.layout import Layout, as_numbers
from offline_jax.errors import InputError

Bounds = tuple[np.ndarray, np.ndarray]


class Episode(NamedTuple):
    observations: np.ndarray  # one more than there are actions
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool


class EnvRecord(NamedTuple):
    """What a dataset says of its environment. It holds no code to run."""

    id: str
    kwargs: dict[str, Any]  # for `gymnasium.make`
    wrappers: list[str]  # names of those that the data was collected through


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Transitions in the user's units and order. Make one with `load_dataset`."""

    observations: np.ndarray  # [rows, observation], float32
    actions: np.ndarray  # [rows, action] in float32, or [rows] of labels if they are discrete
    rewards: np.ndarray  # [rows], float32
    next_observations: np.ndarray
    terminations: np.ndarray  # [rows], bool: nothing follows, so the value is not bootstrapped
    episode_ends: np.ndarray  # [episodes], one past each episode's last row
    episode_returns: np.ndarray  # [episodes], of all logged rewards
    action_bounds: Bounds  # as declared; infinite where they are not
    layout: Layout
    action_labels: np.ndarray | None = None  # of discrete actions: those that were logged, sorted
    action_names: tuple[str, ...] = ()  # a table's columns
    notes: tuple[str, ...] = ()  # how the source was read
    env: EnvRecord | None = None
    source: str = ""  # what it was loaded from; empty for arrays

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        episodes = f"{self.num_episodes:,} episodes" if self.num_episodes > 1 else "one episode"
        actions = f"{self.action_size} {'actions' if self.action_labels is None else 'discrete actions'}"
        return (
            f"Dataset({len(self):,} transitions in {episodes}, {self.observations.shape[1]} observations, "
            f"{actions}, mean return {self.mean_return:.6g})"
        )

    @property
    def action_size(self) -> int:
        """The number of continuous actions, or of labels."""
        return len(self.action_bounds[0])

    @functools.cached_property
    def coded_actions(self) -> np.ndarray:
        """`actions`, with each label replaced by its place in `action_labels`."""
        if self.action_labels is None:
            return self.actions
        return np.searchsorted(self.action_labels, self.actions).astype(np.int32)

    @property
    def num_episodes(self) -> int:
        return len(self.episode_ends)

    @property
    def episode_lengths(self) -> np.ndarray:
        return np.diff(self.episode_ends, prepend=0)

    @property
    def mean_return(self) -> float:
        return float(self.episode_returns.mean())

    @functools.cached_property
    def truncations(self) -> np.ndarray:
        """True where an episode ends without a termination."""
        is_last = np.zeros(len(self), bool)
        is_last[self.episode_ends - 1] = True
        return is_last & ~self.terminations

    def has_whole_episodes(self) -> bool:
        """Whether rows mostly start where the row before them in their episode ended. Shuffled ones do not."""
        inner = np.flatnonzero(~(self.terminations | self.truncations))
        inner = inner[:: len(inner) // 10_000 + 1]
        joined = (self.next_observations[inner] == self.observations[inner + 1]).all(axis=1)
        return bool(joined.sum() >= 0.9 * len(inner))

    def episodes(self) -> Iterator[Episode]:
        for end, length in zip(self.episode_ends, self.episode_lengths, strict=True):
            rows = slice(end - length, end)
            observations = np.concatenate([self.observations[rows], self.next_observations[end - 1 : end]])
            if not np.array_equal(observations[1:], self.next_observations[rows]):
                raise InputError(
                    f"Rows {rows.start} to {end - 1} are no whole episode: they do not follow one another."
                )
            yield Episode(observations, self.actions[rows], self.rewards[rows], bool(self.terminations[end - 1]))

    def share_outside(self, bounds: Bounds) -> float:
        """The share of logged action values that these bounds would clip."""
        if self.action_labels is not None:
            return 0.0
        return float(np.mean((self.actions < bounds[0]) | (self.actions > bounds[1])))

    def fingerprint(self) -> str:
        """A hash of all that training reads."""
        digest = hashlib.sha256(f"{self.layout} {np.asarray(self.action_labels).tolist()}".encode())
        transitions = self.observations, self.coded_actions, self.rewards, self.next_observations, self.terminations
        for array in (*transitions, self.episode_ends, *self.action_bounds):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


def checked_bounds(bounds: tuple[ArrayLike, ArrayLike], action_size: int) -> Bounds:
    """A low and a high value for each action, from one for all or one for each."""
    sides = [as_numbers(side, "action_bounds").ravel() for side in bounds] if np.iterable(bounds) else []
    if len(sides) != 2 or any(len(side) not in (1, action_size) for side in sides):
        raise InputError(f"action_bounds must be (low, high), each one number or {action_size} numbers.")
    low, high = (np.resize(side, action_size) for side in sides)
    if not (low <= high).all():
        raise InputError(f"action_bounds has a low above its high: {low} and {high}.")
    return low, high
