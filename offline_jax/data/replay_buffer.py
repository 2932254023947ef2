"""The rows that training draws from, and their sampling weights."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from offline_jax.batch import Batch
from offline_jax.data.alias import AliasTable, build_alias_table, draw_indices
from offline_jax.data.dataset import Dataset
from offline_jax.data.scaling import Scaling
from offline_jax.errors import InputError

ROWS_PER_COPY = 16_384  # scaling in pieces keeps its temporaries in the cache


class RowFormat(NamedTuple):
    """Where each column sits in a buffer's row."""

    observation_size: int
    action_size: int
    extras: tuple[str, ...]

    @property
    def width(self) -> int:
        return 2 * self.observation_size + self.action_size + 2 + len(self.extras)

    def unpack(self, rows: Any) -> Any:
        """Views rows, in numpy or JAX, as a `Batch`."""
        actions_start = 2 * self.observation_size
        rewards_start = actions_start + self.action_size
        return Batch(
            observations=rows[..., : self.observation_size],
            next_observations=rows[..., self.observation_size : actions_start],
            actions=rows[..., actions_start:rewards_start],
            rewards=rows[..., rewards_start],
            continues=rows[..., rewards_start + 1],
            extras={name: rows[..., place] for place, name in enumerate(self.extras, rewards_start + 2)},
        )


class ReplayBuffer:
    """Scaled transitions in one float32 table, so that a drawn row is one read from memory."""

    def __init__(self, capacity: int, scaling: Scaling, extras: tuple[str, ...] = ()) -> None:
        self.scaling = scaling
        self.format = RowFormat(len(scaling.observation_mean), len(scaling.action_low), extras)
        self.rows = np.zeros((capacity, self.format.width), np.float32)
        self.count = 0
        self.table: AliasTable | None = None

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        weights: ArrayLike | None = None,
        scaling: Scaling | None = None,
        extras: Mapping[str, np.ndarray] | None = None,
    ) -> Self:
        """Each row is drawn in proportion to its weight; all alike by default. `extras` ride along."""
        buffer = cls(len(dataset), scaling or Scaling.fit(dataset), tuple(extras or ()))
        columns = (
            dataset.observations,
            dataset.actions,
            dataset.rewards,
            dataset.next_observations,
            dataset.terminations,
        )
        for start in range(0, len(dataset), ROWS_PER_COPY):
            buffer.add(*(column[start : start + ROWS_PER_COPY] for column in columns))
        for name, column in (extras or {}).items():
            buffer.format.unpack(buffer.rows).extras[name][:] = column
        if weights is not None:
            buffer.set_weights(weights)
        return buffer

    def __len__(self) -> int:
        return self.count

    def add(
        self,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        next_observations: np.ndarray,
        terminations: np.ndarray,
    ) -> None:
        """Appends transitions, given in the user's units."""
        end = self.count + len(rewards)
        if end > len(self.rows):
            raise InputError(f"The buffer has room for {len(self.rows):,} rows, not {end:,}.")
        new = self.format.unpack(self.rows[self.count : end])
        new.observations[:] = self.scaling.scale_observations(observations)
        new.actions[:] = self.scaling.scale_actions(actions)
        new.rewards[:] = self.scaling.reward_factor * rewards
        new.next_observations[:] = self.scaling.scale_observations(next_observations)
        new.continues[:] = np.logical_not(terminations)
        self.count = end

    def set_weights(self, weights: ArrayLike) -> None:
        weights = np.asarray(weights, np.float64)
        if weights.shape != (len(self.rows),) or self.count < len(self.rows):
            raise InputError(f"Weights need a full buffer and shape ({len(self.rows)},), not {weights.shape}.")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
            raise InputError("Sampling weights must be finite, none negative, and not all zero.")
        self.table = jax.device_put(build_alias_table(weights / weights.max()))

    def draw(self, keys: Array, size: int) -> Array:
        """Row numbers, `size` for each of the keys."""
        return _draw(keys, self.count, self.table, size)

    def sample(self, key: Array, size: int) -> Batch:
        """One batch, as numpy arrays."""
        return self.format.unpack(self.rows[np.asarray(self.draw(key, size))])


@functools.partial(jax.jit, static_argnames="size")
def _draw(keys: Array, count: Array, table: AliasTable | None, size: int) -> Array:
    indices = jax.vmap(lambda key: draw_indices(key, count, table, size))(keys.ravel())
    return indices.reshape(*keys.shape, size)
