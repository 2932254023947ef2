"""From logged rows to a `Dataset`: the checks and the rules that all readers share."""

import numpy as np

from offline_jax.data.dataset import Dataset
from offline_jax.data.layout import Layout
from offline_jax.errors import InputError

ROWS_PER_MOVE = 8_192


def assemble(
    observations: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminations: np.ndarray,
    is_last: np.ndarray,
    layout: Layout,
    next_observations: np.ndarray | None = None,
    lacks_next: np.ndarray | None = None,
    may_overwrite: bool = False,
) -> Dataset:
    """Checks logged rows, and drops those that cannot be learned from.

    `is_last` marks each episode's last row. Without `next_observations` each is the following row's, so those
    last rows lack one; with them, `lacks_next` marks any that do. A termination needs none, but a time limit does.
    A reader that made the arrays itself sets `may_overwrite`, which saves a copy of them.
    """
    named = {
        "observations": observations,
        "actions": actions,
        "rewards": rewards,
        "next_observations": next_observations,
    }
    for name, column in named.items():
        if column is not None and column.dtype.kind == "f":
            _check_finite(name, column)
    ends = np.flatnonzero(is_last) + 1
    returns = np.add.reduceat(rewards, np.append(0, ends[:-1]), dtype=np.float64)

    if next_observations is None:
        lacks_next = is_last
    kept = np.ones_like(is_last) if lacks_next is None else ~lacks_next | terminations
    rows = np.flatnonzero(kept)

    def keep(column: np.ndarray) -> np.ndarray:
        if len(rows) == len(column):
            return column
        result = column if may_overwrite and column.flags.writeable else np.empty_like(column)
        for start in range(0, len(rows), ROWS_PER_MOVE):
            piece = rows[start : start + ROWS_PER_MOVE]
            result[start : start + len(piece)] = column[piece]
        return result[: len(rows)]

    next_observations = observations[rows + ~is_last[rows]] if next_observations is None else keep(next_observations)
    ends = np.cumsum(kept)[ends - 1]
    has_rows = np.diff(ends, prepend=0) > 0
    if not has_rows.any():
        raise InputError("The data holds no transition: no row has a next observation or a termination.")

    actions = keep(actions)
    labels = np.unique(actions) if actions.ndim == 1 else None
    infinite = np.full(actions.shape[1] if labels is None else len(labels), np.inf, np.float32)
    return Dataset(
        keep(observations),
        actions,
        keep(rewards),
        next_observations,
        keep(terminations),
        episode_ends=ends[has_rows],
        episode_returns=returns[has_rows],
        action_bounds=(-infinite, infinite),
        layout=layout,
        action_labels=labels,
        notes=dropped_note(int(np.count_nonzero(~kept))),
    )


def dropped_note(count: int) -> tuple[str, ...]:
    return (f"{count:,} last rows of episodes were dropped: no observation follows them.",) if count else ()


def _check_finite(name: str, column: np.ndarray) -> None:
    if np.isfinite([column.min(), column.max()]).all():
        return
    places = np.argwhere(~np.isfinite(column))
    first = places[0]
    where = f"row {first[0]}" + (f", column {first[1]}" if column.ndim > 1 else "")
    raise InputError(
        f"{name} holds {column[tuple(first)]} at {where} (counting from 0; {len(places):,} NaN or infinite "
        "in all, as float32). Remove or fill those values."
    )
