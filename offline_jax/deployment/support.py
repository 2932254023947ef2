"""The region of observations that a policy learned from."""

from typing import NamedTuple, Self

import numpy as np

from offline_jax.data.scaling import standardisation

SAMPLED_ROWS, MOST_LANDMARKS, ROWS_PER_LANDMARK = 20_000, 256, 8
RANGE_MARGIN, RADIUS_MARGIN = 0.05, 0.5  # as shares of a column's range, and of the covering radius
ROWS_PER_PIECE = 8_192


class Support(NamedTuple):
    """Each column's range, and equal balls that cover the data, which catch an unseen mix of usual values."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    factor: np.ndarray
    landmarks: np.ndarray  # the balls' centres, standardised
    radius: np.ndarray

    @classmethod
    def fit(cls, observations: np.ndarray) -> Self:
        """Each landmark is the row furthest from those before it."""
        low, high = observations.min(axis=0), observations.max(axis=0)
        sample = observations[
            np.random.default_rng(0).choice(len(observations), min(len(observations), SAMPLED_ROWS), False)
        ]
        mean, factor = standardisation(sample)
        sample = (sample - mean) * factor
        norms, chosen, nearest = np.square(sample).sum(axis=1), [], np.full(len(sample), np.inf, np.float32)
        for _ in range(np.clip(len(sample) // ROWS_PER_LANDMARK, 1, MOST_LANDMARKS)):
            chosen.append(row := nearest.argmax())
            nearest = np.minimum(nearest, norms - 2 * (sample @ sample[row]) + norms[row])
        margin = np.float32(RANGE_MARGIN) * (high - low)
        radius = (1 + RADIUS_MARGIN) * np.sqrt(max(nearest.max(), 0.01))
        return cls(low - margin, high + margin, mean, factor, sample[chosen], np.float32(radius))  # type: ignore[arg-type]

    def excludes(self, rows: np.ndarray) -> np.ndarray:
        is_outside = ~np.all((rows >= self.low) & (rows <= self.high), axis=1)  # NaN too
        norms = np.square(self.landmarks).sum(axis=1)
        for start in range(0, len(rows), ROWS_PER_PIECE):
            piece = (rows[start : start + ROWS_PER_PIECE].clip(self.low, self.high) - self.mean) * self.factor
            nearest = (norms - 2 * piece @ self.landmarks.T).min(axis=1) + np.square(piece).sum(axis=1)
            is_outside[start : start + ROWS_PER_PIECE] |= nearest > self.radius**2
        return is_outside
