"""Pseudo-labels by k-means, and how large each row's cluster is."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from offline_jax.data.dataset import Dataset
from offline_jax.data.scaling import standardisation

FITTED_ROWS = 30_000  # the centres hardly move with more
ROWS_PER_PIECE = 8_192
TAIL_PERCENT = 0.1  # of each column is pulled in, or one wild value would flatten the column
# A cluster counts as no smaller than this share of the mean size, nor than this many rows, so that
# a few outlying rows never get a whole cluster's share of the batches.
LEAST_RELATIVE_SIZE, LEAST_ROWS = 0.05, 100


@dataclasses.dataclass(frozen=True)
class Centres:
    """k-means centres of standardised columns."""

    points: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def fit(cls, columns: Sequence[np.ndarray], count: int, seed: int) -> Self:
        rng = np.random.default_rng(seed)
        chosen = rng.choice(len(columns[0]), min(len(columns[0]), FITTED_ROWS), replace=False)
        sample = np.hstack([column[chosen] for column in columns])
        low = np.percentile(sample, TAIL_PERCENT, axis=0, method="higher")
        high = np.percentile(sample, 100 - TAIL_PERCENT, axis=0, method="lower")
        mean, factor = standardisation(sample.clip(low, high))
        return cls(_k_means((sample.clip(low, high) - mean) * factor, count, seed), low, high, mean, factor)

    def extended(self, rows: np.ndarray, count: int, seed: int) -> Self:
        """Returns these centres, and `count` more that are fitted to `rows`."""
        added = _k_means((rows.clip(self.low, self.high) - self.mean) * self.factor, count, seed)
        return dataclasses.replace(self, points=np.vstack([self.points, added]))

    def nearest(self, *columns: np.ndarray) -> np.ndarray:
        """Each row's label. Given only the first of the fitted columns, it judges by those alone."""
        width = sum(column.shape[1] for column in columns)
        points, low, high, mean, factor = (array[..., :width] for array in dataclasses.astuple(self))
        half_norms = np.square(points).sum(axis=1) / 2
        labels = np.empty(len(columns[0]), np.int32)
        for start in range(0, len(labels), ROWS_PER_PIECE):
            piece = slice(start, start + ROWS_PER_PIECE)
            rows = (np.hstack([column[piece] for column in columns]).clip(low, high) - mean) * factor
            labels[piece] = (rows @ points.T - half_norms).argmax(axis=1)
        return labels


@dataclasses.dataclass(frozen=True)
class Clusters:
    """Each row's pseudo-label, and what the sampler and `rc_cql` need to know of its cluster."""

    labels: np.ndarray  # [rows]
    sizes: np.ndarray  # [clusters], n_c over the mean n
    state_sizes: np.ndarray  # [rows], the same, judged by the row's state alone
    preferences: np.ndarray  # [clusters], a factor on the sampling weights

    @classmethod
    def fit(cls, dataset: Dataset, count: int, seed: int, beta: float = 0, by_reward: bool = False) -> Self:
        """Clusters (s, a), or s alone where the actions are labels, which have no distances."""
        columns = [dataset.observations, dataset.actions] if dataset.action_labels is None else [dataset.observations]
        centres = Centres.fit(columns, count, seed)
        labels = centres.nearest(*columns)
        counts = np.bincount(labels, minlength=len(centres.points))
        sizes = relative_sizes(counts, beta)
        if by_reward:
            sizes = (sizes / sizes.max()) ** merits(dataset.rewards, labels, counts)
            sizes /= sizes.mean()
        return cls(labels, sizes, sizes[centres.nearest(dataset.observations)], np.ones_like(sizes))

    def extras(self) -> dict[str, np.ndarray]:
        """The columns that reduced-conservativeness CQL reads from each batch."""
        return {"cluster_size": self.sizes.astype(np.float32)[self.labels], "state_cluster_size": self.state_sizes}


def relative_sizes(counts: np.ndarray, beta: float) -> np.ndarray:
    """Returns n_c over the mean n. A `beta` above 0 takes Cui et al.'s effective number, (1 - beta^n) / (1 - beta)."""
    sizes = np.maximum(counts, max(LEAST_RELATIVE_SIZE * counts.mean(), LEAST_ROWS), dtype=np.float64)
    if 0 < beta < 1:
        sizes = (1 - beta**sizes) / (1 - beta)
    return sizes / sizes.mean()


def merits(rewards: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """From 0 to 1, as a cluster's mean reward passes the data's by 1 to 2 standard deviations.

    Good rows among poor ones do that as their share falls from a half to a fifth.
    """
    means = np.bincount(labels, rewards, len(counts)) / np.maximum(counts, 1)
    return np.clip((means - rewards.mean(dtype=float)) / (rewards.std(dtype=float) or np.inf) - 1, 0, 1)


def _k_means(sample: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans  # slow to import

    count = min(count, len(np.unique(sample, axis=0)))
    with threadpool_limits(1):  # threads sum in any order, and a continued run needs the very same centres
        return KMeans(count, n_init=1, max_iter=50, random_state=seed).fit(sample).cluster_centers_
