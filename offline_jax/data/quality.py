"""Sampling weights that join a row's estimated value with the rarity of its state. They need no episodes."""

import numpy as np

from offline_jax.data.clusters import Centres
from offline_jax.data.dataset import Dataset

NUM_CELLS = 200
DISCOUNT = 0.99
LOOK_AHEAD_DOUBLINGS = 8  # so a row is judged by the 256 steps that start with it
TOP_PERCENTILE, BOTTOM_PERCENTILE = 99.5, 1
WIDTH = 1 / 3  # a row this far from the top towards the bottom weighs 1 / e
LARGEST_LIFT = 3.0
ROWS_PER_PIECE = 65_536


def quality_weights(dataset: Dataset, seed: int) -> np.ndarray:
    centres = Centres.fit([dataset.observations], NUM_CELLS, seed)
    cells, next_cells = centres.nearest(dataset.observations), centres.nearest(dataset.next_observations)
    links = successors(dataset)
    values = cell_values(cells, next_cells, dataset.rewards, dataset.terminations, links)
    # Good and bad episodes start in the same cells. Only what follows a row tells them apart.
    scores = mean_ahead(values[cells], links)

    bottom, top = np.percentile(scores, [BOTTOM_PERCENTILE, TOP_PERCENTILE])
    # Never less than the top's own size, or evenly good data would be split by its noise.
    span = max(top - bottom, abs(top)) or 1
    weights = np.exp(-np.square(np.clip((top - scores) / span, 0, 1) / WIDTH))

    mass = np.bincount(cells, weights)
    typical_mass = np.square(mass).sum() / mass.sum()
    return weights * np.clip(np.sqrt(typical_mass / mass[cells]), 1, LARGEST_LIFT)


def cell_values(
    cells: np.ndarray, next_cells: np.ndarray, rewards: np.ndarray, terminations: np.ndarray, links: np.ndarray
) -> np.ndarray:
    """The logged behaviour's discounted value in each cell: the exact fixed point of its many-step backups.

    One-step backups would let value leak, through every shared cell, from good behaviour to bad.
    """
    # The added last row stands for a missing successor. It changes nothing, and leads to itself.
    jumps, returns = np.append(links, len(links)), np.append(rewards, 0).astype(np.float32)
    discounts = np.append(DISCOUNT * ~terminations, 1).astype(np.float32)
    last_cells = np.append(next_cells, 0).astype(np.int16)
    for _ in range(LOOK_AHEAD_DOUBLINGS):
        returns += discounts * returns[jumps]
        discounts *= discounts[jumps]
        last_cells = np.where(jumps < len(links), last_cells[jumps], last_cells)
        jumps = jumps[jumps]

    count = int(max(cells.max(), next_cells.max())) + 1
    visits = np.maximum(np.bincount(cells, minlength=count), 1)
    moves = np.bincount(cells * count + last_cells[:-1], discounts[:-1], count**2).reshape(count, count)
    return np.linalg.solve(np.eye(count) - moves / visits[:, None], np.bincount(cells, returns[:-1], count) / visits)


def successors(dataset: Dataset) -> np.ndarray:
    """For each row, one that starts at exactly its next observation, or `len(dataset)` for none."""
    here, there = _hashes(dataset.observations), _hashes(dataset.next_observations)
    found = np.arange(1, len(dataset) + 1)
    elsewhere = np.flatnonzero(np.append(here[1:] != there[:-1], True))
    elsewhere = elsewhere[np.argsort(there[elsewhere])]  # sorted queries are kind to the cache
    order = np.argsort(here)
    matches = order[np.searchsorted(here[order], there[elsewhere]) % len(order)]
    found[elsewhere] = np.where(here[matches] == there[elsewhere], matches, len(dataset))
    found[dataset.terminations] = len(dataset)
    return found


def mean_ahead(values: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The mean value over each row and those that follow it, by pointer doubling."""
    jumps = np.append(links, len(links))
    sums_and_counts = np.zeros((len(jumps), 2), np.float32)
    sums_and_counts[:-1, 0], sums_and_counts[:-1, 1] = values, 1
    for _ in range(LOOK_AHEAD_DOUBLINGS):
        sums_and_counts += sums_and_counts.take(jumps, axis=0)
        jumps = jumps[jumps]
    return np.divide(sums_and_counts[:-1, 0], sums_and_counts[:-1, 1], dtype=np.float64)


def _hashes(rows: np.ndarray) -> np.ndarray:
    multipliers = np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype=np.uint64)
    pieces = np.split(rows, range(ROWS_PER_PIECE, len(rows), ROWS_PER_PIECE))
    return np.concatenate([piece.view(np.uint32) @ multipliers for piece in pieces])
