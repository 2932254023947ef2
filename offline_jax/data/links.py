"""Which row follows which, found from the observations alone, so that rows may come in any order."""

import numpy as np

from offline_jax.data.dataset import Dataset

ROWS_PER_PIECE = 65_536


def successors(dataset: Dataset) -> np.ndarray:
    """Returns for each row one that starts at exactly its next observation, or `len(dataset)` for none."""
    here, there = _hashes(dataset.observations), _hashes(dataset.next_observations)
    found = np.arange(1, len(dataset) + 1)
    elsewhere = np.flatnonzero(np.append(here[1:] != there[:-1], True))
    elsewhere = elsewhere[np.argsort(there[elsewhere])]  # sorted queries are kind to the cache
    order = np.argsort(here)
    matches = order[np.searchsorted(here[order], there[elsewhere]) % len(order)]
    found[elsewhere] = np.where(here[matches] == there[elsewhere], matches, len(dataset))
    found[dataset.terminations] = len(dataset)
    return found


def certain_successors(dataset: Dataset) -> np.ndarray:
    """Returns `successors`, less those in states that several rows start from, where any one would be a guess."""
    _, states, counts = np.unique(_hashes(dataset.observations), return_inverse=True, return_counts=True)
    links = successors(dataset)
    return np.where(np.append(counts[states], 0)[links] == 1, links, len(dataset))


def predecessors(links: np.ndarray) -> np.ndarray:
    """Reverses the links. A row that nothing leads to gets `len(links)`."""
    found = np.full(len(links) + 1, len(links))
    found[links] = np.arange(len(links))
    return found[:-1]


def sums_along(values: np.ndarray, links: np.ndarray, doublings: int) -> np.ndarray:
    """Returns [rows, 2]: the sum and the count of the values over 2^doublings linked rows, from each row on."""
    jumps = np.append(links, len(links))
    sums_and_counts = np.zeros((len(jumps), 2), np.float32)
    sums_and_counts[:-1, 0], sums_and_counts[:-1, 1] = values, 1
    for _ in range(doublings):
        sums_and_counts += sums_and_counts.take(jumps, axis=0)
        jumps = jumps[jumps]
    return sums_and_counts[:-1]


def _hashes(rows: np.ndarray) -> np.ndarray:
    multipliers = np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype=np.uint64)
    pieces = np.split(rows, range(ROWS_PER_PIECE, len(rows), ROWS_PER_PIECE))
    return np.concatenate([piece.view(np.uint32) @ multipliers for piece in pieces])
