"""Turns estimated values into sampling weights, and into `rc_cql`'s pseudo-labels."""

import numpy as np

from offline_jax.data.clusters import Centres, Clusters, relative_sizes
from offline_jax.data.values import LoggedValues

TOP_PERCENTILE, BOTTOM_PERCENTILE = 99.5, 1
WIDTHS = np.geomspace(0.05, 3.2, 25)
NUM_LEVELS = 200  # shortfalls are rounded to so many, to choose the width quickly
ROW_PRICE = 0.12  # dividing the effective number of rows by e costs as much as this mean shortfall
TOLERANCE = 0.01  # a wider bell is preferred while it costs no more than this
CELL_RULE_WIDTH = 1 / 3
LARGEST_LIFT = 3.0  # of the rows in a rare cell


def shortfalls(scores: np.ndarray) -> np.ndarray:
    """Returns how far each score is below the best ones, from 0 to 1."""
    bottom, top = np.percentile(scores, [BOTTOM_PERCENTILE, TOP_PERCENTILE])
    # Never less than the top's own size, or evenly good data would be split by its noise.
    span = max(top - bottom, abs(top)) or 1
    return np.clip((top - scores) / span, 0, 1)


def group_weights(labels: np.ndarray, shortfall: np.ndarray, count: int) -> np.ndarray:
    """Returns the weight of a row in each of `count` groups. It falls as a bell curve in the group's mean shortfall.

    The bell's width trades the quality of the drawn rows against their effective number. So it is narrow where
    many rows are clearly the best, and wide where the best are a lucky few.
    """
    rows = np.bincount(labels, minlength=count)
    means = np.bincount(labels, shortfall, count) / np.maximum(rows, 1)
    bells = np.exp(-np.square(means / WIDTHS[:, None]))
    shares = bells * rows / (bells @ rows)[:, None]
    effective_rows = 1 / (np.square(shares) / np.maximum(rows, 1)).sum(axis=1)
    costs = shares @ means - ROW_PRICE * np.log(effective_rows)
    return bells[np.flatnonzero(costs <= costs.min() + TOLERANCE)[-1]]


def episode_weights(values: LoggedValues) -> np.ndarray:
    """Returns the weights of the `quality` sampler."""
    shortfall = shortfalls(values.episode_scores())
    levels = np.rint(NUM_LEVELS * shortfall).astype(np.int32)
    return _lifted(group_weights(levels, shortfall, NUM_LEVELS + 1)[levels], values.cells)


def cell_weights(values: LoggedValues) -> np.ndarray:
    """Returns the weights of `quality` with `scoring=cells`, whose bell has a fixed width."""
    return _lifted(np.exp(-np.square(shortfalls(values.cell_scores()) / CELL_RULE_WIDTH)), values.cells)


def value_clusters(values: LoggedValues, count: int, seed: int, beta: float) -> Clusters:
    """Clusters the rows by their scores.

    A state is rare if few of the preferred rows are in its cell, and all states are rare if few rows are preferred.
    """
    shortfall = shortfalls(values.episode_scores())
    centres = Centres.fit([shortfall[:, None]], count, seed)
    labels, count = centres.nearest(shortfall[:, None]), len(centres.points)
    sizes = relative_sizes(np.bincount(labels, minlength=count), beta)
    preferences = group_weights(labels, shortfall, count)
    kept = preferences[labels] / preferences[labels].max()
    return Clusters(labels, sizes, kept.mean() * _cell_sizes(kept, values.cells), preferences)


def _lifted(weights: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Rare states, such as those at an episode's start, would otherwise be cloned worst."""
    return weights * np.clip(_cell_sizes(weights, cells) ** -0.5, 1, LARGEST_LIFT)


def _cell_sizes(weights: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Returns the weight in each row's cell, over the mean weight in the cell of a drawn row."""
    mass = np.bincount(cells, weights)
    return np.maximum(mass * mass.sum() / np.square(mass).sum(), np.finfo(np.float32).tiny)[cells]
