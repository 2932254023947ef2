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
    actions: np.ndarray  # [rows, action], float32
    rewards: np.ndarray  # [rows], float32
    next_observations: np.ndarray
    terminations: np.ndarray  # [rows], bool: nothing follows, so the value is not bootstrapped
    episode_ends: np.ndarray  # [episodes], one past each episode's last row
    episode_returns: np.ndarray  # [episodes], of all logged rewards
    action_bounds: Bounds  # as declared; infinite where they are not
    layout: Layout
    env: EnvRecord | None = None
    source: str = ""  # what it was loaded from; empty for arrays

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        episodes = f"{self.num_episodes:,} episodes" if self.num_episodes > 1 else "one episode"
        return (
            f"Dataset({len(self):,} transitions in {episodes}, {self.observations.shape[1]} observations, "
            f"{self.actions.shape[1]} actions, mean return {self.mean_return:.6g})"
        )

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
        return float(np.mean((self.actions < bounds[0]) | (self.actions > bounds[1])))

    def fingerprint(self) -> str:
        """A hash of all that training reads."""
        digest = hashlib.sha256(str(self.layout).encode())
        transitions = self.observations, self.actions, self.rewards, self.next_observations, self.terminations
        for array in (*transitions, self.episode_ends, *self.action_bounds):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


def assemble(
    observations: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    next_observations: np.ndarray,
    terminations: np.ndarray,
    is_last: np.ndarray,
    lacks_next: np.ndarray,
    layout: Layout,
) -> Dataset:
    """Checks logged rows, and drops those that cannot be learned from.

    `is_last` marks each episode's last row. `lacks_next` marks the last rows whose next observation
    was not logged: a termination needs none, but a time limit does.
    """
    columns: dict[str, Any] = {
        "observations": observations,
        "actions": actions,
        "rewards": rewards,
        "next_observations": next_observations,
    }
    for name, column in columns.items():
        _check_finite(name, column)
    ends = np.flatnonzero(is_last) + 1
    returns = np.add.reduceat(rewards, np.append(0, ends[:-1]), dtype=np.float64)

    kept = ~lacks_next | terminations
    if not kept.all():
        columns = {name: column[kept] for name, column in columns.items()}
        terminations, ends = terminations[kept], np.cumsum(kept)[ends - 1]
        has_rows = np.diff(ends, prepend=0) > 0
        ends, returns = ends[has_rows], returns[has_rows]
    if len(ends) == 0:
        raise InputError("The data holds no transition: no row has a next observation or a termination.")
    return Dataset(
        **columns,
        terminations=terminations,
        episode_ends=ends,
        episode_returns=returns,
        action_bounds=checked_bounds((-np.inf, np.inf), actions.shape[1]),
        layout=layout,
    )


def checked_bounds(bounds: tuple[ArrayLike, ArrayLike], action_size: int) -> Bounds:
    """A low and a high value for each action, from one for all or one for each."""
    sides = [as_numbers(side, "action_bounds").ravel() for side in bounds] if np.iterable(bounds) else []
    if len(sides) != 2 or any(len(side) not in (1, action_size) for side in sides):
        raise InputError(f"action_bounds must be (low, high), each one number or {action_size} numbers.")
    low, high = (np.resize(side, action_size) for side in sides)
    if not (low <= high).all():
        raise InputError(f"action_bounds has a low above its high: {low} and {high}.")
    return low, high


def _check_finite(name: str, column: np.ndarray) -> None:
    if np.isfinite(column).all():
        return
    places = np.argwhere(~np.isfinite(column))
    first = places[0]
    where = f"row {first[0]}" + (f", column {first[1]}" if column.ndim > 1 else "")
    raise InputError(
        f"{name} holds {column[tuple(first)]} at {where} (counting from 0; {len(places):,} NaN or infinite "
        "in all, as float32). Remove or fill those values."
    )
