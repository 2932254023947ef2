"""The map between the user's units and those that the networks see."""

from typing import Any, NamedTuple, Self

import numpy as np

from offline_jax.batch import Batch, Transitions
from offline_jax.data.dataset import Bounds, Dataset

# About what a good MuJoCo policy earns in its best steps, so published settings keep their meaning.
LARGE_REWARD = 5.0
ROWS_PER_SUM = 16_384
LARGEST_ZOOM = 30  # of a column that hardly varies in the rows that are drawn, over its scale in all rows


class Scaling(NamedTuple):
    """Standardises observations, maps the action box onto [-1, 1], and multiplies rewards.

    Rewards are never shifted: where episodes terminate, that would change the best policy.
    The methods take numpy and JAX arrays alike.
    """

    observation_mean: Any
    observation_factor: Any  # 0 for a constant column, which has no scale and teaches nothing
    action_low: Any
    action_high: Any
    reward_factor: Any

    @classmethod
    def identity(cls, observation_size: int, action_bounds: Bounds) -> Self:
        """Leaves observations and rewards as they are."""
        zeros, ones = np.zeros(observation_size, np.float32), np.ones(observation_size, np.float32)
        return cls(zeros, ones, *action_bounds, np.float32(1))

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        action_bounds: Bounds | None = None,
        observations: bool = True,
        rewards: bool = True,
        weights: np.ndarray | None = None,
    ) -> Self:
        """Measures the data. An action bound that is not declared is the data's own extreme.

        With `weights`, which sum to 1, observations and rewards are measured as a sampler draws them. Otherwise
        the rows that are never drawn would set the scale, and the networks could not tell the others apart.
        """
        low, high = action_bounds or dataset.action_bounds
        actions = dataset.actions if dataset.action_labels is None else np.array([[0], [1]], np.float32)  # one-hot
        low = np.where(np.isfinite(low), low, np.minimum(actions.min(axis=0), high))
        high = np.where(np.isfinite(high), high, np.maximum(actions.max(axis=0), low))
        scaling = cls.identity(dataset.observations.shape[1], (low, high))
        if observations:
            mean, factor = standardisation(dataset.observations)
            if weights is not None:
                mean, zoomed = standardisation(dataset.observations, weights)
                factor = np.minimum(np.where(zoomed > 0, zoomed, factor), LARGEST_ZOOM * factor)
            scaling = scaling._replace(observation_mean=mean, observation_factor=factor)
        if rewards:
            scaling = scaling._replace(reward_factor=_reward_factor(dataset.rewards, weights))
        return scaling

    def scale(self, rows: Transitions) -> Batch:
        return Batch(
            self.scale_observations(rows.observations),
            self.scale_actions(rows.actions),
            self.reward_factor * rows.rewards,
            self.scale_observations(rows.next_observations),
            (~rows.terminations).astype(np.float32),
            rows.extras,
        )

    def scale_observations(self, observations: Any) -> Any:
        return (observations - self.observation_mean) * self.observation_factor

    def scale_actions(self, actions: Any) -> Any:
        """The numbers of discrete actions become one-hot rows."""
        if actions.dtype.kind == "i":
            return (actions[..., None] == np.arange(len(self.action_low))).astype(np.float32)
        half_range = (self.action_high - self.action_low) / 2
        centred = actions - (self.action_low + half_range)
        varies = half_range > 0
        return (varies * centred / (half_range + ~varies)).clip(-1, 1)

    def unscale_actions(self, actions: Any) -> Any:
        half_range = (self.action_high - self.action_low) / 2
        return (self.action_low + half_range + half_range * actions).clip(self.action_low, self.action_high)


def standardisation(columns: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's mean, and 1 over its standard deviation (0 if it is constant). `weights` sum to 1."""
    pieces = [slice(start, start + ROWS_PER_SUM) for start in range(0, len(columns), ROWS_PER_SUM)]
    if weights is None:
        mean = columns.mean(axis=0, dtype=np.float64)
        std = np.sqrt(sum(np.square(columns[piece] - mean).sum(axis=0) for piece in pieces) / len(columns))
    else:
        mean = sum(np.einsum("r,rc->c", weights[piece], columns[piece]) for piece in pieces)
        std = np.sqrt(sum(np.einsum("r,rc->c", weights[piece], np.square(columns[piece] - mean)) for piece in pieces))
    return mean.astype(np.float32), _reciprocal(std.astype(np.float32))


def _reward_factor(rewards: np.ndarray, weights: np.ndarray | None) -> np.float32:
    # The percentile hardly moves with the data's quality. The root mean square takes over when the
    # rewards that matter are rarer than that.
    sizes = np.abs(rewards, dtype=np.float64)
    percentile = np.percentile(sizes, 99, weights=weights, method="linear" if weights is None else "inverted_cdf")
    large = max(percentile, np.sqrt(np.average(np.square(sizes), weights=weights)))
    return np.float32(LARGE_REWARD / large if large > 0 else 1)


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros_like(values), where=values > np.finfo(np.float32).tiny)
