"""The rows that training draws from, and their sampling weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from offline_jax.batch import Batch, Transitions
from offline_jax.data.alias import AliasTable, build_alias_table, draw_indices
from offline_jax.data.dataset import Dataset
from offline_jax.data.lookahead import Lookahead, gather, to_batch
from offline_jax.data.scaling import Scaling
from offline_jax.errors import InputError


class ReplayBuffer:
    """Holds a dataset's own arrays, and no copy of them: rows are scaled as they are drawn."""

    def __init__(self, columns: Transitions, scaling: Scaling, count: int) -> None:
        """The first `count` rows of `columns` are filled."""
        self.columns, self.scaling, self.count = columns, scaling, count
        self.table: AliasTable | None = None
        self.effective_rows = float(self.capacity)  # Kish's: so many, drawn uniformly, would give a mean as precise
        self.lookahead: Lookahead | None = None
        self.head_start: int | None = None  # if set, update t draws from the first `head_start + t` rows alone

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        weights: ArrayLike | None = None,
        scaling: Scaling | None = None,
        extras: Mapping[str, np.ndarray] | None = None,
    ) -> Self:
        """Each row is drawn in proportion to its weight; all alike by default. `extras` ride along."""
        columns = Transitions(
            dataset.observations,
            dataset.coded_actions,
            dataset.rewards,
            dataset.next_observations,
            dataset.terminations,
            {name: np.asarray(column, np.float32) for name, column in (extras or {}).items()},
        )
        buffer = cls(columns, scaling or Scaling.fit(dataset), len(dataset))
        if weights is not None:
            buffer.set_weights(weights)
        return buffer

    @classmethod
    def empty(cls, capacity: int, scaling: Scaling) -> Self:
        observation, action = scaling.observation_mean.shape, scaling.action_low.shape
        floats = [np.zeros((capacity, *shape), np.float32) for shape in (observation, action, (), observation)]
        return cls(Transitions._make([*floats, np.zeros(capacity, bool), {}]), scaling, count=0)

    def __len__(self) -> int:
        return self.count

    @property
    def capacity(self) -> int:
        return len(self.columns.rewards)

    def reward_range(self) -> tuple[float, float]:
        """Returns the lowest and the highest scaled reward. Both count 0 as one, for an episode may end."""
        rewards, factor = self.columns.rewards, self.scaling.reward_factor
        return float(factor * rewards.min(initial=0)), float(factor * rewards.max(initial=0))

    def add(self, new: Transitions) -> None:
        end = self.count + len(new.rewards)
        if end > self.capacity:
            raise InputError(f"The buffer has room for {self.capacity:,} rows, not {end:,}.")
        for column, values in zip(jax.tree.leaves(self.columns), jax.tree.leaves(new), strict=True):
            column[self.count : end] = values
        self.count = end

    def set_weights(self, weights: ArrayLike) -> None:
        weights = np.asarray(weights, np.float64)
        if weights.shape != (self.capacity,) or self.count < self.capacity:
            raise InputError(f"Weights need a full buffer and shape ({self.capacity},), not {weights.shape}.")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
            raise InputError("Sampling weights must be finite, none negative, and not all zero.")
        weights = weights / weights.max()
        self.table = jax.device_put(build_alias_table(weights))
        self.effective_rows = float(weights.sum() ** 2 / np.square(weights).sum())

    @property
    def odds(self) -> "Odds":
        return Odds(np.int32(self.count), self.table, None if self.head_start is None else np.int32(self.head_start))

    def take(self, indices: ArrayLike) -> Transitions:
        return gather(self.columns, self.lookahead, np.asarray(indices))

    def sample(self, key: Array, size: int, discount: float = 1.0) -> Batch:
        """`discount` matters only to n-step returns."""
        return to_batch(self.take(_draw(key, self.count, self.table, size)), self.scaling, discount)


class Odds(NamedTuple):
    """All that decides which rows are drawn."""

    filled: Any
    table: AliasTable | None
    head_start: Any

    def draw(self, key: Array, step: Array, size: int) -> Array:
        count = (
            self.filled
            if self.head_start is None
            else jnp.minimum(step, self.filled - self.head_start) + self.head_start
        )
        return draw_indices(key, count, self.table, size)


_draw = jax.jit(draw_indices, static_argnames="size")
