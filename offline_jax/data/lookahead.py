"""What a drawn row takes from the rows after it: n-step returns, and the next logged action.

The functions take numpy and JAX arrays alike.
"""

from typing import Any

import jax
import numpy as np
from flax import struct

from offline_jax.batch import Batch, Transitions
from offline_jax.data.dataset import Dataset
from offline_jax.data.links import certain_successors
from offline_jax.data.scaling import Scaling

MOST_STEPS, CONTINUOUS_STEPS = 100, 3
ROWS_PER_PIECE = 65_536


class Lookahead(struct.PyTreeNode):
    rows_ahead: Any  # [rows]: how many follow each without a break, up to `steps`
    links: Any  # [rows]: the row that follows each; None where the rows are in order
    steps: int = struct.field(pytree_node=False)  # n
    with_actions: bool = struct.field(pytree_node=False)

    @classmethod
    def of(cls, dataset: Dataset, steps: int, with_actions: bool) -> "Lookahead":
        """A chain breaks at an episode's end, and wherever a row does not start where the one before it ended.

        Shuffled rows are first linked up again by their observations.
        """
        if steps > 1 and (dataset.num_episodes == len(dataset) or not dataset.has_whole_episodes()):
            links, ahead = certain_successors(dataset), np.zeros(len(dataset), np.int8)
            if dataset.num_episodes < len(dataset):
                links[dataset.truncations] = len(dataset)
            for _ in range(steps):
                ahead = np.append(ahead + 1, np.int8(0))[links]
            return cls(ahead, (links % len(dataset)).astype(np.int32), steps, with_actions)

        breaks = dataset.terminations | dataset.truncations
        for start in range(0, len(dataset) - 1, ROWS_PER_PIECE):
            following = dataset.observations[start + 1 : start + 1 + ROWS_PER_PIECE]
            piece = slice(start, start + len(following))
            breaks[piece] |= (dataset.next_observations[piece] != following).any(axis=1)
        ends = np.flatnonzero(breaks)
        ahead = np.repeat(ends, np.diff(ends, prepend=-1)) - np.arange(len(dataset))
        return cls(np.minimum(ahead, steps).astype(np.int8), None, steps, with_actions)

    def following(self, indices: Any, moves: Any) -> Any:
        """Returns the next row where `moves` is true, and elsewhere the same row."""
        return indices + moves * (1 if self.links is None else self.links[indices] - indices)


def automatic_steps(dataset: Dataset) -> int:
    """Returns the n of `n_step=0`. A longer backup follows the logged actions, so it judges a choice by the log's."""
    return CONTINUOUS_STEPS if dataset.action_labels is None else 1


def gather(columns: Transitions, lookahead: Lookahead | None, indices: Any) -> Transitions:
    """With n steps, a row has n rewards, and the next observation and termination of the last row that it spans."""
    rows = jax.tree.map(lambda column: column[indices], columns)
    if lookahead is None:
        return rows
    ahead, extras = lookahead.rows_ahead[indices], dict(rows.extras)
    reach = ahead.clip(0, lookahead.steps - 1)
    last, rewards = indices, [rows.rewards]
    for offset in range(1, lookahead.steps):
        last = lookahead.following(last, offset <= reach)
        rewards.append(columns.rewards[last] * (offset <= reach))
    if lookahead.with_actions:
        following_actions = columns.actions[lookahead.following(last, ahead > reach)]
        extras |= {"is_followed": ahead > reach, "following_actions": following_actions}
    if lookahead.steps > 1:
        rows = rows._replace(
            rewards=rows.rewards.__array_namespace__().stack(rewards, axis=-1),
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
