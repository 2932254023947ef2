"""Quick estimates of what the logged behaviour earned from each row on. They need no episodes."""

from typing import NamedTuple

import numpy as np

from offline_jax.data.clusters import Centres
from offline_jax.data.dataset import Dataset
from offline_jax.data.links import predecessors, successors, sums_along

NUM_CELLS = 200
REFINING_ROWS = 10_000
DISCOUNT = 0.99
BACKUP_DOUBLINGS = 8  # so a backup follows 256 steps
SCORE_DOUBLINGS = 10  # so a score covers 1,024 steps in each direction


class LoggedValues(NamedTuple):
    """The states are cut into cells. Returns are summed along linked rows, and end in a cell's value."""

    cells: np.ndarray  # [rows]
    links: np.ndarray  # [rows], from `successors`
    of_cells: np.ndarray  # [cells]
    of_rows: np.ndarray  # [rows]

    @classmethod
    def fit(cls, dataset: Dataset, seed: int, refine: bool = True) -> "LoggedValues":
        """With `refine`, cells are added where the first ones explain the rows' values worst.

        k-means puts its cells where the rows are many. The few rows that lead from common states to good ones then
        share their cells with poor rows, and would get their value.
        """
        links = successors(dataset)

        def solved(centres: Centres) -> "LoggedValues":
            cells = centres.nearest(dataset.observations)
            is_linked = links < len(links)
            next_cells = cells[links * is_linked]
            next_cells[~is_linked] = centres.nearest(dataset.next_observations[~is_linked])
            return cls(cells, links, *solve_values(cells, next_cells, dataset.rewards, dataset.terminations, links))

        centres = Centres.fit([dataset.observations], NUM_CELLS, seed)
        values = solved(centres)
        errors = np.square(values.of_rows - values.of_cells[values.cells])
        if not (refine and errors.any()):
            return values
        rows = np.random.default_rng(seed).choice(len(dataset), REFINING_ROWS, p=errors / errors.sum())
        return solved(centres.extended(dataset.observations[rows], NUM_CELLS, seed))

    def episode_scores(self) -> np.ndarray:
        """Returns the mean value of the rows linked to each row, before it and after it.

        The first steps of a good episode have low values, and lie among those of bad episodes. They are judged with
        the rest of their episode, because a policy cannot do without them.
        """
        ahead = sums_along(self.of_rows, self.links, SCORE_DOUBLINGS)
        sums, counts = (ahead + sums_along(self.of_rows, predecessors(self.links), SCORE_DOUBLINGS)).T
        return (sums - self.of_rows) / (counts - 1)  # both directions include the row itself

    def cell_scores(self) -> np.ndarray:
        """Returns the mean value of the cells that follow each row."""
        sums, counts = sums_along(self.of_cells[self.cells], self.links, BACKUP_DOUBLINGS).T
        return np.divide(sums, counts, dtype=np.float64)


def solve_values(
    cells: np.ndarray, next_cells: np.ndarray, rewards: np.ndarray, terminations: np.ndarray, links: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the discounted value of each cell and of each row: the exact fixed point of many-step backups.

    One-step backups would let value leak, through every shared cell, from good behaviour to bad.
    """
    # The added last row stands for a missing successor. It changes nothing, and leads to itself.
    jumps, returns = np.append(links, len(links)), np.append(rewards, 0).astype(np.float32)
    discounts = np.append(DISCOUNT * ~terminations, 1).astype(np.float32)
    last_cells = np.append(next_cells, 0).astype(np.int16)
    for _ in range(BACKUP_DOUBLINGS):
        returns += discounts * returns[jumps]
        discounts *= discounts[jumps]
        last_cells = np.where(jumps < len(links), last_cells[jumps], last_cells)
        jumps = jumps[jumps]
    returns, discounts, last_cells = returns[:-1], discounts[:-1], last_cells[:-1]

    count = int(max(cells.max(), next_cells.max())) + 1
    visits = np.maximum(np.bincount(cells, minlength=count), 1)
    moves = np.bincount(cells * count + last_cells, discounts, count**2).reshape(count, count)
    values = np.linalg.solve(np.eye(count) - moves / visits[:, None], np.bincount(cells, returns, count) / visits)
    return values, returns + discounts * values[last_cells]
