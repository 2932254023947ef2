"""Mixtures of datasets, by whole episodes: `A@0.9+B@0.1` in shares, or `A@900000+B@100000` in rows."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from offline_jax.data.dataset import Dataset, checked_bounds
from offline_jax.errors import InputError

PART = r"(.+?)@(\d*\.?\d+)(?:\+|$)"
ROW_COLUMNS = ("observations", "actions", "rewards", "next_observations", "terminations")


def parse_mixture(text: str) -> list[tuple[str, float]]:
    """Each part's source and amount. Empty if `text` is no mixture."""
    parts = list(re.finditer(PART, text))
    return [(part[1].strip(), float(part[2])) for part in parts] if parts and parts[-1].end() == len(text) else []


def mix(datasets: Sequence[Dataset], amounts: Sequence[float]) -> Dataset:
    """Amounts are rows, or shares that sum to 1; then the mixture is as large as its parts allow."""
    if min(amounts) <= 0 or (min(amounts) < 1 and not np.isclose(sum(amounts), 1)):
        raise InputError(f"A mixture takes numbers of rows, or positive shares that sum to 1, not {list(amounts)}.")
    if np.isclose(sum(amounts), 1):
        total = min(len(dataset) / share for dataset, share in zip(datasets, amounts, strict=True))
        amounts = [round(total * share) for share in amounts]
    first = datasets[0]
    for dataset, rows in zip(datasets, amounts, strict=True):
        if rows > len(dataset):
            raise InputError(f"{dataset.source} has {len(dataset):,} rows, fewer than the {rows:,.0f} asked for.")
        names = [own.layout.columns for own in (dataset, first) if own.layout.columns]
        shapes = [(own.layout.parts, own.layout.history, own.actions.shape[1:]) for own in (dataset, first)]
        if shapes[0] != shapes[1] or names[1:] not in ([], names[:1]):
            raise InputError(
                f"{dataset.source} and {first.source} differ in their observations' or actions' shape or names."
            )
    envs = {dataset.env.id: dataset.env for dataset in datasets if dataset.env}
    if len(envs) > 1:
        raise InputError(f"Its parts come from different environments: {' and '.join(envs)}.")

    parts = [_take_episodes(dataset, rows) for dataset, rows in zip(datasets, amounts, strict=True)]
    columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ROW_COLUMNS}
    if first.action_labels is None:
        lows, highs = zip(*(part.action_bounds for part in parts), strict=True)
        columns["action_bounds"] = np.min(lows, axis=0), np.max(highs, axis=0)
    else:
        columns["action_labels"] = np.unique(columns["actions"])
        columns["action_bounds"] = checked_bounds((-np.inf, np.inf), len(columns["action_labels"]))
    return dataclasses.replace(
        first,
        **columns,
        episode_ends=np.cumsum(np.concatenate([part.episode_lengths for part in parts])),
        episode_returns=np.concatenate([part.episode_returns for part in parts]),
        notes=(),
        env=next(iter(envs.values()), None),
    )


def _take_episodes(dataset: Dataset, rows: float) -> Dataset:
    """Episodes with about so many rows, in their own order. A fixed shuffle picks them, for logs drift."""
    lengths = dataset.episode_lengths
    order = np.random.default_rng(0).permutation(len(lengths))
    totals = np.cumsum(lengths[order])
    count = np.abs(totals - rows).argmin() + 1
    if abs(totals[count - 1] - rows) > rows / 4:
        raise InputError(f"The episodes of {dataset.source} are too long to take about {rows:,.0f} rows from it.")
    chosen = np.isin(np.arange(len(lengths)), order[:count])
    return dataclasses.replace(
        dataset,
        **{name: getattr(dataset, name)[np.repeat(chosen, lengths)] for name in ROW_COLUMNS},
        episode_ends=np.cumsum(lengths[chosen]),
        episode_returns=dataset.episode_returns[chosen],
    )
