"""How often each row is drawn."""

import dataclasses
import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from offline_jax import settings
from offline_jax.data import quality
from offline_jax.data.clusters import Clusters
from offline_jax.data.dataset import Dataset
from offline_jax.data.lookahead import Lookahead
from offline_jax.data.replay_buffer import ReplayBuffer
from offline_jax.data.scaling import Scaling, standardisation
from offline_jax.data.values import LoggedValues
from offline_jax.errors import InputError
from offline_jax.settings import static

EPISODES_PER_COEFFICIENT = 5  # with fewer, a fit on the first observation would explain the returns away
HEAD_START = 1_000  # rows that `concurrent` shows to the first update


@dataclasses.dataclass(frozen=True)
class SamplerSettings:
    name: str = static("uniform", choices=("uniform", "cluster", "return", "quality", "concurrent"))
    seed: int = static(0, high=2**31 - 1)  # of k-means; all members share the weights
    num_clusters: int = static(10, low=1, high=1_000)  # k; 1 turns the pseudo-labels off
    power: float = static(1.0, high=4)  # p: `cluster` draws a row in proportion to n_c^-p
    effective_beta: float = static(0.0, high=1)  # above 0, the effective number stands in for n_c
    lift: str = static("all", choices=("all", "rewarding", "valuable"))  # which rare clusters `cluster` lifts
    scoring: str = static("cells", choices=("episodes", "cells"))  # what `quality` judges a row by
    temperature: float = static(0.1, low=1e-3)  # T of `return`


class Sampler:
    """One dataset's weights and clusters, each computed when first needed."""

    def __init__(self, dataset: Dataset, options: SamplerSettings) -> None:
        self.dataset, self.options = dataset, options

    @functools.cached_property
    def values(self) -> LoggedValues:
        return LoggedValues.fit(self.dataset, self.options.seed, refine=self.options.scoring == "episodes")

    @functools.cached_property
    def clusters(self) -> Clusters:
        own = self.options
        if own.lift == "valuable":
            return quality.value_clusters(self.values, own.num_clusters, own.seed, own.effective_beta)
        return Clusters.fit(self.dataset, own.num_clusters, own.seed, own.effective_beta, own.lift == "rewarding")

    @functools.cached_property
    def probabilities(self) -> np.ndarray:
        match self.options.name:
            case "cluster":
                weights = (self.clusters.preferences * self.clusters.sizes**-self.options.power)[self.clusters.labels]
            case "return":
                weights = return_weights(self.dataset, self.options.temperature)
            case "quality" if self.options.scoring == "cells":
                weights = quality.cell_weights(self.values)
            case "quality":
                weights = quality.episode_weights(self.values)
            case _:
                weights = np.ones(len(self.dataset))
        return weights / weights.sum()

    @property
    def is_weighted(self) -> bool:
        return self.options.name not in ("uniform", "concurrent")

    def fill_buffer(self, scaling: Scaling | None = None, needs: Collection[str] = (), n_step: int = 1) -> ReplayBuffer:
        """`needs` are an algorithm's `NEEDS`."""
        extras = self.clusters.extras() if "clusters" in needs else None
        buffer = ReplayBuffer.from_dataset(
            self.dataset, self.probabilities if self.is_weighted else None, scaling, extras
        )
        if n_step > 1 or "following_actions" in needs:
            buffer.lookahead = Lookahead.of(self.dataset, n_step, "following_actions" in needs)
        if self.options.name == "concurrent":
            buffer.head_start = min(HEAD_START, len(buffer))
        return buffer

    def cluster_table(self) -> list[dict[str, float]]:
        """Each cluster's share before and after weighting, in order of mean reward."""
        labels = self.clusters.labels
        counts, drawn, rewards = (np.bincount(labels, by) for by in (None, self.probabilities, self.dataset.rewards))
        table = [
            {"data_share": count / len(labels), "drawn_share": share, "mean_reward": total / count}
            for count, share, total in zip(counts.tolist(), drawn.tolist(), rewards.tolist(), strict=True)
            if count
        ]
        return sorted(table, key=lambda row: row["mean_reward"])


def sampling_weights(dataset: Dataset, name: str, **options: Any) -> np.ndarray:
    """Each row's probability of being drawn. `options` are a config's other `sampler.*` keys."""
    checked = settings.build(SamplerSettings, {"name": name, "scoring": "episodes"} | options, "sampler.")
    check_sampler(dataset, checked)
    return Sampler(dataset, checked).probabilities


def check_sampler(dataset: Dataset, options: SamplerSettings) -> None:
    if options.name == "return" and (dataset.num_episodes < 2 or not dataset.has_whole_episodes()):
        raise InputError(
            "The `return` sampler needs several whole episodes, but this data is one episode or its rows do not "
            "follow one another. Use the `quality` sampler."
        )


def return_weights(dataset: Dataset, temperature: float) -> np.ndarray:
    """exp(u / T), where u is the episode's advantage, scaled to [0, 1] (Hong et al. 2023, arXiv 2306.13085)."""
    starts = dataset.observations[dataset.episode_ends - dataset.episode_lengths]
    advantages = dataset.episode_returns - dataset.mean_return
    if len(starts) >= EPISODES_PER_COEFFICIENT * starts.shape[1]:
        mean, factor = standardisation(starts)
        features = np.column_stack([(starts - mean) * factor, np.ones(len(starts))])
        advantages -= features @ np.linalg.lstsq(features, advantages)[0]
    # Where the first observation explains everything, what is left is rounding.
    span = max(np.ptp(advantages), 1e-3 * np.abs(dataset.episode_returns).max()) or 1
    return np.repeat(np.exp((advantages - advantages.max()) / span / temperature), dataset.episode_lengths)
