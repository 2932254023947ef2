"""The interquartile mean and its interval (Agarwal et al. 2021, arXiv 2108.13264)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offline_jax.reporting.runs import Cell, method
from offline_jax.sweep import describe

RESAMPLES = 2_000
FEWEST_SEEDS = 2  # with one, the bootstrap would claim certainty


class Interval(NamedTuple):
    value: float
    low: float  # NaN with too few seeds
    high: float


def interquartile_mean(strata: Sequence[np.ndarray]) -> Interval:
    """Of all scores together, with a 95% percentile bootstrap that resamples the seeds within each task."""
    from scipy import stats  # slow to import

    def statistic(*samples: np.ndarray, axis: int = -1) -> np.ndarray:
        return stats.trim_mean(np.concatenate(samples, axis=axis), 0.25, axis=axis)

    value = float(statistic(*strata))
    if min(map(len, strata)) < FEWEST_SEEDS:
        return Interval(value, np.nan, np.nan)
    result = stats.bootstrap(strata, statistic, n_resamples=RESAMPLES, method="percentile", rng=0)
    return Interval(value, *map(float, result.confidence_interval))


def across_tasks(cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    """Each method that has normalised scores on all of the report's tasks, if those are several."""
    methods: dict[str, list[Cell]] = {}
    for cell in cells:
        if cell.is_normalised and cell.returns.size:
            methods.setdefault(describe(method(cell)) or "all", []).append(cell)
    tasks = {(cell.traces[0].settings["dataset"], cell.traces[0].env) for own in methods.values() for cell in own}
    return {name: own for name, own in methods.items() if len(own) == len(tasks) > 1}


def of_cells(cells: Sequence[Cell]) -> Interval:
    return interquartile_mean([cell.score(cell.returns) for cell in cells])
