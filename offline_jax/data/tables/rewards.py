"""Rewards that are computed from a table's columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from offline_jax.data.layout import as_numbers
from offline_jax.data.tables import cells, roles
from offline_jax.data.tables.expressions import Expression
from offline_jax.data.tables.table import Request, Table
from offline_jax.errors import InputError


class Columns(Mapping[str, np.ndarray]):
    """A table's columns, in the episodes' order. Each is read when it is first asked for: as float64, or as text."""

    def __init__(self, table: Table, rows: np.ndarray) -> None:
        self._table, self._rows = table, rows
        self._read: dict[str, np.ndarray] = {}

    def fetch(self, names: Sequence[str], convert: Callable[[Any, str], Any]) -> None:
        requests = {name: Request(roles.find_one(name, self._table.columns), pa.float64(), convert) for name in names}
        for name, [column] in (self._table.read(requests) if requests else {}).items():
            self._read[name] = column.to_numpy()[self._rows]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._read:
            self.fetch([name], lambda column, decimal: cells.numbers_or_text(column, decimal, may_mix=False))
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._table.columns)

    def __len__(self) -> int:
        return len(self._table.columns)


def expression(text: str, columns: Sequence[str]) -> Expression | None:
    """None if `text` is empty or names a column."""
    if not text or text in columns:
        return None
    try:
        parsed = Expression(text)
        for name in parsed.names:
            roles.find_one(name, columns)
    except InputError:
        if roles.matching(text, columns):
            return None
        raise
    # Only as a last resort does `gain - cost` mean a column named gain_cost.
    return None if parsed.names == [text.strip()] else parsed


def compute(formula: Callable[..., Any], table: Table, rows: np.ndarray, is_last: np.ndarray) -> np.ndarray:
    """[rows, 1]. In an episode's last row, `next(x)` is that row's own x."""
    columns = Columns(table, rows)
    if isinstance(formula, Expression):
        columns.fetch(formula.names, lambda column, decimal: cells.numbers(column, pa.float64(), decimal))
        result = formula(columns.__getitem__, lambda values: values[np.arange(len(rows)) + ~is_last])
    else:
        result = formula(columns)
    rewards = as_numbers(result, "The reward")
    if rewards.shape not in ((), rows.shape):
        raise InputError(f"The reward function must give {len(rows):,} numbers, one for each row, not {rewards.shape}.")
    return np.broadcast_to(rewards, rows.shape)[:, None].copy()
