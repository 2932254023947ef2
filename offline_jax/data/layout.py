"""How a structured observation becomes one row of numbers."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from offline_jax.data.tables import roles
from offline_jax.errors import InputError, first_line


@dataclasses.dataclass(frozen=True)
class Layout:
    """The name and shape of each part of an observation, in the row's order. A plain array is named "".

    Dict keys are sorted, because files and spaces do not agree on any other order.
    """

    parts: tuple[tuple[str, tuple[int, ...]], ...]
    columns: tuple[str, ...] = ()  # the names of a table's numbers
    history: int = 1  # a row holds so many observations, the newest last

    @classmethod
    def of(cls, observations: Any, leading_axes: int) -> Self:
        parts = tuple((name, array.shape[leading_axes:]) for name, array in _arrays(observations))
        for name, shape in parts:
            if len(shape) >= 3 or (len(shape) == 2 and min(shape) >= 32):
                what = f"Observation {name!r}" if name else "An observation"
                raise InputError(f"{what} has shape {shape}. Images are not supported; use features instead.")
        # A lone number is a vector of one, or a batch of them could not be told from one vector.
        return cls((("", (1,)),) if parts == (("", ()),) else parts)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        parts = tuple((name, tuple(shape)) for name, shape in fields["parts"])
        return cls(parts, tuple(fields["columns"]), fields["history"])

    @functools.cached_property
    def size(self) -> int:
        """Of one observation."""
        return sum(math.prod(shape) for _, shape in self.parts)

    @property
    def names(self) -> list[str]:
        """Of each number in a row."""
        own = list(self.columns) or [
            f"{name or 'observation'}{list(place) or ''}" for name, shape in self.parts for place in np.ndindex(shape)
        ]
        return [f"{name}[t-{lag}]" if lag else name for lag in reversed(range(self.history)) for name in own]

    def flatten(self, observations: Any) -> np.ndarray:
        """[..., size] in float32, from observations with any leading axes."""
        if self.columns and (hasattr(observations, "keys") or hasattr(observations, "columns")):
            observations = self._by_name(observations)
        arrays = dict(_arrays(observations))
        if "" in arrays and arrays[""].shape[-1:] in ((self.size,), (self.history * self.size,)):
            return arrays[""]  # flat already
        if arrays.keys() != dict(self.parts).keys():
            raise self._mismatch(arrays)
        columns = []
        for name, shape in self.parts:
            array = arrays[name]
            leading = array.shape[: array.ndim - len(shape)]
            if leading + shape != array.shape:
                raise self._mismatch(arrays)
            columns.append(array.reshape(*leading, math.prod(shape)))
        if len({column.shape[:-1] for column in columns}) > 1:
            raise self._mismatch(arrays)
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=-1)

    def stack(self, observations: Any) -> np.ndarray:
        """[rows, size], from observations with one leading axis. Here a column of numbers is clear."""
        if not isinstance(observations, Mapping | tuple) and np.ndim(observations) == 1:
            observations = np.reshape(observations, (-1, 1))
        return self.flatten(observations)

    def __str__(self) -> str:
        return ", ".join(f"{name} {shape}".strip() for name, shape in self.parts)

    def _by_name(self, table: Any) -> np.ndarray:
        """From a dict, a data frame or one of its rows. Other columns may be there too."""
        given = list(table.keys() if hasattr(table, "keys") else getattr(table, "column_names", table.columns))
        values = []
        for name in self.columns:
            if cell := None if roles.matching(name, given) else re.fullmatch(r"(.*)\[(\d+)\]", name):
                values.append(as_numbers(list(table[roles.find_one(cell[1], given)]), name)[..., int(cell[2])])
            else:
                values.append(as_numbers(table[roles.find_one(name, given)], f"observation {name}"))
        if len({column.shape for column in values}) > 1:
            raise InputError("The observation's columns differ in length.")
        return np.stack(values, axis=-1)

    def _mismatch(self, arrays: dict[str, np.ndarray]) -> InputError:
        found = Layout(tuple((name, array.shape) for name, array in arrays.items()))
        return InputError(f"Expected observations of shape {self}, one or a batch, but got {found}.")


def name_actions(columns: tuple[str, ...], size: int) -> list[str]:
    """A table's own names, or else numbers."""
    return list(columns) or [f"action[{place}]" for place in range(size)]


def as_numbers(values: Any, name: str) -> np.ndarray:
    """`values` in float32. What overflows becomes infinite, for the caller's check to find."""
    try:
        array = np.asarray(values)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length: {first_line(error)}") from error
    if array.dtype == np.float32:
        return array
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, not text or objects (dtype {array.dtype}).")
    with np.errstate(over="ignore"):
        return array.astype(np.float32, copy=False)


def _arrays(value: Any, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, Mapping):
        children = [(key, value[key]) for key in sorted(value)]
    elif isinstance(value, tuple):
        children = list(enumerate(value))
    else:
        yield name, as_numbers(value, f"observations {name}".strip())
        return
    for key, child in children:
        yield from _arrays(child, f"{name}/{key}" if name else str(key))
