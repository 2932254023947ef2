"""Tables whose columns have types already: Parquet files, data frames and named arrays."""

import collections
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from offline_jax.errors import InputError, first_line


class TypedTable:
    first_row = 0  # as Python counts
    name: str
    columns: list[str]
    estimated_rows: int

    def decimal(self, columns: list[str]) -> str:
        return "."


class ParquetFile(TypedTable):
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        with pyarrow.parquet.ParquetFile(path) as file:
            self.columns, self.estimated_rows = file.schema_arrow.names, file.metadata.num_rows
            self._schema = file.schema_arrow

    def width(self, column: str) -> int:
        if not pa.types.is_nested(self._schema.field(column).type):
            return 1
        with pyarrow.parquet.ParquetFile(self.path) as file:
            return max(
                (_width(batch[0]) for batch, _ in zip(file.iter_batches(1, columns=[column]), "1", strict=False)),
                default=1,
            )

    def read(self, types: Mapping[str, Any], decimal: str) -> pa.Table:
        def narrowed(column: pa.ChunkedArray, kind: Any) -> pa.ChunkedArray:
            return column.cast(kind, safe=False) if (column.type, kind) == (pa.float64(), pa.float32()) else column

        # A column at a time, so that a whole table in float64 is never held.
        with pyarrow.parquet.ParquetFile(self.path) as file:
            return pa.table({name: narrowed(file.read([name])[0], kind) for name, kind in types.items()})


class Frame(TypedTable):
    """Pandas, Polars or Arrow."""

    name = "the data frame"

    def __init__(self, frame: Any) -> None:
        if hasattr(frame, "reset_index"):  # pandas, whose index may hold the time or the episode
            levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
            frame = (frame.reset_index(levels) if levels else frame).rename(columns=str)
        self._frame = frame if hasattr(frame, "reset_index") else pa.table(frame)
        self.columns = list(getattr(self._frame, "column_names", self._frame.columns))
        self.estimated_rows = len(self._frame)

    def width(self, column: str) -> int:
        return _width(self._column(column, slice(1)))

    def read(self, types: Mapping[str, Any], decimal: str) -> pa.Table:
        return pa.table({name: self._column(name, slice(None)) for name in types})

    def _column(self, name: str, rows: slice) -> Any:
        if isinstance(self._frame, pa.Table):
            return self._frame[name][rows]
        try:
            return pa.array(self._frame[name].iloc[rows])
        except (pa.ArrowException, OverflowError):  # mixed types; as text, the odd cell is found by its row
            return pa.array(self._frame[name].iloc[rows].astype("string"))


class NamedArrays(TypedTable):
    """Those with the commonest length, such as an `.npz` file's. A matrix is a column of vectors."""

    name = "the arrays"

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        try:
            self._arrays = {
                str(name): values if hasattr(values, "shape") else np.asarray(values)
                for name, values in arrays.items()
                if not isinstance(values, Mapping)
            }
        except ValueError as error:
            raise InputError(f"An array's rows differ in length: {first_line(error)}") from error
        self.columns = [name for name, values in self._arrays.items() if values.shape]
        lengths = collections.Counter(self._arrays[name].shape[0] for name in self.columns)
        self.estimated_rows = max(lengths, key=lengths.__getitem__, default=0)

    def width(self, column: str) -> int:
        return math.prod(self._arrays[column].shape[1:])

    def read(self, types: Mapping[str, Any], decimal: str) -> pa.Table:
        columns = {}
        for name in types:
            values = np.asarray(self._arrays[name])
            if len(values) != self.estimated_rows or values.ndim > 2:
                raise InputError(
                    f"{name} has shape {values.shape}, and not {self.estimated_rows:,} numbers or vectors."
                )
            flat = pa.array(values.ravel())
            columns[name] = pa.FixedSizeListArray.from_arrays(flat, self.width(name)) if self.width(name) > 1 else flat
        return pa.table(columns)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _width(column: Any) -> int:
    return (pc.max(pc.list_value_length(column)).as_py() or 1) if is_list(column.type) else 1
