"""One or more files with the same columns, read as one table whose errors name the file, row and column."""

import bisect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from offline_jax.data.tables import cells, roles
from offline_jax.errors import InputError

ROWS_PER_COPY = 4_096  # columns become rows inside the cache


class Part(Protocol):
    name: str
    columns: list[str]
    estimated_rows: int
    first_row: int  # the number by which users know it

    def width(self, column: str) -> int: ...
    def decimal(self, columns: list[str]) -> str: ...
    def read(self, types: Mapping[str, Any], decimal: str) -> pa.Table: ...


class Request(NamedTuple):
    column: str
    kind: pa.DataType  # what a text file's parser should try first
    convert: Callable[[Any, str], Any]  # (cells, decimal mark) -> one Arrow column, or a list of them


class Table:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts, self.columns = parts, parts[0].columns
        self.ends: list[int] = []  # one past each part's last row, once something has been read

    def read(self, requests: Mapping[Any, Request]) -> dict[Any, list[pa.ChunkedArray]]:
        pieces = [self._read_part(part, requests) for part in self.parts]
        self.ends = list(itertools.accumulate(len(next(iter(piece.values()))[0]) for piece in pieces))
        return {key: [_joined(own) for own in zip(*(piece[key] for piece in pieces), strict=True)] for key in requests}

    def error(self, row: int, column: str, problem: str) -> InputError:
        """`row` counts through all parts."""
        return InputError(f"{self.place(row)}, column {column!r}: {problem}.")

    def place(self, row: int) -> str:
        index = bisect.bisect(self.ends, row)
        return f"{self.parts[index].name}, row {row - [0, *self.ends][index] + self.parts[index].first_row}"

    def _read_part(self, part: Part, requests: Mapping[Any, Request]) -> dict[Any, list[Any]]:
        try:
            names = {key: roles.find_one(request.column, part.columns) for key, request in requests.items()}
        except InputError as error:
            raise InputError(f"{part.name}: {error}") from None
        types: dict[str, pa.DataType] = {}
        for key, request in requests.items():  # a column with two uses is read as text
            types[names[key]] = request.kind if types.get(names[key], request.kind) == request.kind else pa.string()
        decimal = part.decimal(list(types))
        raw, converted = part.read(types, decimal), {}
        for key, request in requests.items():
            try:
                result = request.convert(raw[names[key]], decimal)
            except cells.CellError as error:
                raise InputError(
                    f"{part.name}, row {part.first_row + error.row}, column {names[key]!r}: {error}."
                ) from None
            converted[key] = result if isinstance(result, list) else [result]
        return converted


def take_matrix(columns: list[pa.ChunkedArray]) -> np.ndarray:
    """[rows, columns] in float32, with NaN for null. Empties the list, to free the columns."""
    matrix, start = np.empty((len(columns[0]), len(columns)), np.float32), 0
    for batch in pa.table(columns, names=[""] * len(columns)).to_batches(ROWS_PER_COPY):
        matrix[start : start + len(batch)] = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        start += len(batch)
    columns.clear()
    return matrix


def _joined(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    kinds = {column.type for column in columns}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    return pa.chunked_array([chunk for column in columns for chunk in column.cast(kind).chunks], kind)
