"""Turns a column's cells into numbers, flags and times. A missing cell is null."""

import re
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offline_jax.data.tables.typed_files import is_list

BOOLEANS = {"true": "1", "false": "0"}
FLAGS = BOOLEANS | {"yes": "1", "no": "0", "t": "1", "f": "0", "y": "1", "n": "0"}
MISSING = pa.array(["", "nan", "na", "n/a", "#n/a", "null", "none", "<na>"])


class CellError(Exception):
    """The caller knows the file and the column."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def plain(column: Any) -> Any:
    """Categories become their values, and text loses its outer spaces."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if is_text(column) or pa.types.is_string_view(column.type):
        trimmed = pc.utf8_trim_whitespace(column.cast(pa.string()))
        return pc.if_else(pc.equal(trimmed, ""), None, trimmed)
    return column


def numbers(column: Any, kind: pa.DataType, decimal: str, words: dict[str, str] = BOOLEANS) -> Any:
    column = plain(column)
    if not is_text(column):
        numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null
        if not any(is_kind(column.type) for is_kind in numeric):
            raise CellError(0, f"it holds {column.type}, not numbers. Images, dates and free text are not supported")
        return column.cast(kind, safe=False)
    # Each different spelling is judged once.
    coded = pc.dictionary_encode(pa.chunked_array(column).combine_chunks() if hasattr(column, "chunks") else column)
    text = pc.replace_substring(pc.utf8_lower(coded.dictionary), "\N{MINUS SIGN}", "-")
    spelt = pc.take(pa.array(words.values()), pc.index_in(text, pa.array(words)))
    text = pc.if_else(pc.is_in(text, MISSING), None, pc.coalesce(spelt, text))
    mark = re.escape(decimal)
    is_number = pc.match_substring_regex(text, rf"^[-+]?((\d+({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?|inf|infinity)$")
    if (row := pc.index(pc.take(is_number, coded.indices), False).as_py()) >= 0:
        raise CellError(
            row, f"{column[row].as_py()!r:.50} is not a number" + " with a decimal comma" * (decimal == ",")
        )
    return pa.chunked_array([pc.take(pc.replace_substring(text, ",", ".").cast(kind), coded.indices)])


def vectors(column: Any, decimal: str, width: int) -> list[Any]:
    """A float32 column for each of the `width` numbers in a cell."""
    if width > 1 and is_text(column := plain(column)):
        column, decimal = pc.split_pattern_regex(pc.utf8_trim(column, "[] "), r"[\s,;]+"), "."
    if not is_list(column.type):
        return [numbers(column, pa.float32(), decimal)]
    if (row := pc.index(pc.equal(pc.list_value_length(column), width), False).as_py()) >= 0:
        raise CellError(row, f"it holds {len(column[row])} numbers, and the first row {width}")
    return [numbers(pc.list_element(column, place), pa.float32(), decimal) for place in range(width)]


def flags(column: Any, decimal: str) -> Any:
    values = numbers(column, pa.float32(), decimal, FLAGS)
    is_flag = pc.or_(pc.is_in(values, pa.array([0, 1], pa.float32())), pc.is_null(values, nan_is_null=True))
    if (row := pc.index(is_flag, False).as_py()) >= 0:
        raise CellError(row, f"a flag is 0, 1, True or False, not {column[row].as_py()!r}")
    return pc.equal(values, 1)


def numbers_or_text(column: Any, decimal: str, may_mix: bool) -> Any:
    """Float64 if every cell is a number. Text among numbers is an error unless `may_mix`."""
    column = plain(column)
    if not is_text(column):
        return column if pa.types.is_temporal(column.type) else numbers(column, pa.float64(), decimal)
    try:
        return numbers(column, pa.float64(), decimal)
    except CellError:
        if not may_mix and pc.any(pc.match_substring_regex(column, r"^[-+]?[\d.,]+$")).as_py():
            raise
        return column


def seconds(column: Any, time_format: str) -> np.ndarray:
    """Numbers as they are, and dates in seconds. NaN where missing."""
    if pa.types.is_floating(column.type):
        return column.to_numpy()
    import pandas  # slow to import

    if pa.types.is_duration(column.type):
        return column.to_pandas().dt.total_seconds().to_numpy()
    values = (column.cast(pa.string()) if pa.types.is_time(column.type) else column).to_pandas()
    start = int(values.notna().argmax())
    first = str(values[start])
    if time_format or not isinstance(values[start], str):
        formats = [time_format or None]
    elif re.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?", first):
        return pandas.to_timedelta(values, errors="coerce").dt.total_seconds().to_numpy()
    else:
        formats = ["ISO8601"] if re.match(r"\d{4}-\d\d-\d\d", first) else _guess_formats(first)

    readings = [pandas.to_datetime(values, format=own, utc=True, errors="coerce") for own in formats]
    failures = [np.flatnonzero(reading.isna() & values.notna()) for reading in readings]
    sound = [
        (reading - reading[start]).dt.total_seconds().to_numpy()
        for reading, failed in zip(readings, failures, strict=True)
        if not failed.size
    ]
    if not sound:
        row = int(max((failed[0] for failed in failures), default=start))
        raise CellError(row, f"{values[row]!r:.50} is no step or time that can be read. Set time_format, or time=none")
    if not np.array_equal(sound[0], sound[-1], equal_nan=True):
        raise CellError(
            start, f"in {first!r} the day could come first or second. Set time_format, such as {formats[0]!r}"
        )
    return sound[0]


def _guess_formats(example: str) -> list[Any]:
    from pandas.tseries.api import guess_datetime_format

    # The year first is followed by the month, and with dots the day is first.
    orders = [False] if re.match(r"\d{4}", example) else [True] if re.match(r"\d+\.\d", example) else [True, False]
    with warnings.catch_warnings(action="ignore"):  # where the example fits only the other order
        return list(dict.fromkeys(filter(None, (guess_datetime_format(example, dayfirst=order) for order in orders))))
