"""What a drawn row takes from the rows after it: n-step returns, and the next logged action.

Only the number of rows that follow each one is stored. The functions take numpy and JAX arrays alike.
"""

from typing import Any

import jax
import numpy as np
from flax import struct

from offline_jax.batch import Batch, Transitions
from offline_jax.data.dataset import Dataset
from offline_jax.data.scaling import Scaling

MOST_STEPS = 100
ROWS_PER_PIECE = 65_536


class Lookahead(struct.PyTreeNode):
    rows_ahead: Any  # [rows]: how many follow each without a break, up to `steps`
    steps: int = struct.field(pytree_node=False)  # n
    with_actions: bool = struct.field(pytree_node=False)

    @classmethod
    def of(cls, dataset: Dataset, steps: int, with_actions: bool) -> "Lookahead":
        """A chain breaks at an episode's end, and wherever a row does not start where the one before it ended."""
        breaks = dataset.terminations | dataset.truncations
        for start in range(0, len(dataset) - 1, ROWS_PER_PIECE):
            following = dataset.observations[start + 1 : start + 1 + ROWS_PER_PIECE]
            piece = slice(start, start + len(following))
            breaks[piece] |= (dataset.next_observations[piece] != following).any(axis=1)
        ends = np.flatnonzero(breaks)
        ahead = np.repeat(ends, np.diff(ends, prepend=-1)) - np.arange(len(dataset))
        return cls(np.minimum(ahead, steps).astype(np.int8), steps, with_actions)


def gather(columns: Transitions, lookahead: Lookahead | None, indices: Any) -> Transitions:
    """With n steps, a row has n rewards, and the next observation and termination of the last row that it spans."""
    rows = jax.tree.map(lambda column: column[indices], columns)
    if lookahead is None:
        return rows
    ahead, extras = lookahead.rows_ahead[indices], dict(rows.extras)
    reach = ahead.clip(0, lookahead.steps - 1)
    last = indices + reach
    if lookahead.with_actions:
        extras |= {"is_followed": ahead > reach, "following_actions": columns.actions[last + (ahead > reach)]}
    if lookahead.steps > 1:
        offsets = np.arange(lookahead.steps, dtype=np.int32)
        is_spanned = offsets <= reach[..., None]
        rows = rows._replace(
            rewards=columns.rewards[indices[..., None] + offsets * is_spanned] * is_spanned,
            next_observations=columns.next_observations[last],
            terminations=columns.terminations[last],
        )
        extras["reach"] = reach
    return rows._replace(extras=extras)


def to_batch(rows: Transitions, scaling: Scaling, discount: Any) -> Batch:
    """Scales gathered rows, and folds m steps into one: r = sum_i gamma^i r_i, and `continues` gains gamma^(m - 1)."""
    batch, extras = scaling.scale(rows), dict(rows.extras)
    if "following_actions" in extras:
        extras["following_actions"] = scaling.scale_actions(extras["following_actions"])
    if "reach" in extras:
        discounts = discount ** np.arange(batch.rewards.shape[-1], dtype=np.float32)
        rewards, continues = (batch.rewards * discounts).sum(axis=-1), batch.continues * discounts[extras.pop("reach")]
        batch = batch._replace(rewards=rewards, continues=continues)
    return batch._replace(extras=extras)
