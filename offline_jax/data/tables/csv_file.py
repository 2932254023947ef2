"""A CSV or TSV file as people save it: any common separator, decimal commas, a title above the header."""

import codecs
import csv
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from offline_jax.errors import InputError, first_line

SAMPLE_BYTES, SAMPLE_LINES = 2**20, 300
SEPARATORS = "\t;|,"  # the comma last, for it has other uses
LOOKS_NUMERIC = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
DECIMAL_COMMA, DECIMAL_POINT = (re.compile(rf"[-+]?\d*{mark}\d+([eE][-+]?\d+)?") for mark in (",", r"\."))
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class CsvFile:
    def __init__(self, path: Path, decimal: str) -> None:
        self.path, self.name, self._decimal = path, path.name, decimal
        with pa.input_stream(path) as stream:
            head = stream.read(SAMPLE_BYTES)
        try:
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(head)
        except UnicodeDecodeError:
            raise InputError(f"{self.name} is not UTF-8 text. Save it as CSV with the UTF-8 encoding.") from None
        lines = re.split(r"\r\n|\r|\n", text)
        lines = lines[:-1] if len(head) == SAMPLE_BYTES else lines  # the last may be cut short
        self.estimated_rows = len(lines) * max(len(head), path.stat().st_size) // max(1, len(head))

        headers = [found for separator in SEPARATORS if (found := _find_header(lines[:SAMPLE_LINES], separator))]
        if not headers:
            raise InputError(f"{self.name} has no header line with rows below it, split by commas, semicolons or tabs.")
        self._header_line, self._separator, header, self._sample = min(headers, key=lambda found: found[0])
        self.columns = [name.strip() for name in header]
        self.first_row = self._header_line + 2  # as an editor or a spreadsheet counts

    def width(self, column: str) -> int:
        """How many numbers a cell holds."""
        cell = self._cells([column])[:1]
        return len(re.split(r"[\s,;]+", cell[0].strip("[] "))) if cell and cell[0].startswith("[") else 1

    def decimal(self, columns: list[str]) -> str:
        """The decimal mark of these columns."""
        if self._decimal != "auto":
            return self._decimal
        cells = self._cells(columns)
        commas = [cell for cell in cells if DECIMAL_COMMA.fullmatch(cell)]
        if not all(MAYBE_THOUSANDS.fullmatch(cell) for cell in commas):
            return ","
        if any(DECIMAL_POINT.fullmatch(cell) for cell in cells):
            return "."
        if commas:
            raise InputError(
                f"In {self.name}, the comma in {commas[0]!r} could mark decimals or thousands. "
                "If it marks decimals, set decimal=','."
            )
        return "," if self._separator == ";" else "."

    def read(self, types: Mapping[str, Any], decimal: str) -> pa.Table:
        """Columns of these types if the parser can make them, and else as text. An empty line is a row of nulls."""
        try:
            return self._parse(types, decimal, is_careful=False)
        except pa.ArrowInvalid:
            return self._parse(dict.fromkeys(types, pa.string()), decimal, is_careful=True)

    def _parse(self, types: Mapping[str, Any], decimal: str, is_careful: bool) -> pa.Table:
        # By their places, since unused columns may share a name.
        by_place = {str(self.columns.index(name)): kind for name, kind in types.items()}
        names, uneven = [str(place) for place in range(len(self.columns))], []

        def on_uneven_row(row: Any) -> str:
            if not row.text.replace(self._separator, "").strip():
                return "skip"
            uneven.append(row)
            return "error"

        try:
            return pyarrow.csv.read_csv(
                self.path,
                pyarrow.csv.ReadOptions(
                    use_threads=not is_careful, column_names=names, skip_rows=self._header_line + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator,
                    newlines_in_values=is_careful,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_uneven_row if is_careful else None,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=by_place,
                    include_columns=list(by_place),
                    decimal_point=decimal,
                    strings_can_be_null=True,
                ),
            ).rename_columns(list(types))
        except pa.ArrowInvalid as error:
            if not is_careful:
                raise
            if uneven:
                counts = f"{uneven[0].actual_columns} cells, and the header {len(names)}"
                raise InputError(f"{self.name}, row {uneven[0].number}: it has {counts}.") from error
            raise InputError(f"{self.name} cannot be parsed: {first_line(error)[:200]}") from error

    def _cells(self, columns: list[str]) -> list[str]:
        places = [self.columns.index(name) for name in columns]
        return [cell for row in self._sample for place in places if (cell := row[place].strip())]


def _find_header(lines: list[str], separator: str) -> tuple[int, str, list[str], list[list[str]]] | None:
    """The first line of names that is as full as the rows below it, its separator, its cells, and those rows."""

    def filled(row: list[str]) -> list[str]:
        return [cell.strip() for cell in row if cell.strip()]

    try:
        reader = csv.reader(lines, delimiter=separator)
        numbered = [(reader.line_num - 1, row) for row in reader if filled(row)]
    except csv.Error:
        return None
    for place, (line, row) in enumerate(numbered):
        names = filled(row)
        if len(names) < 2 or row[0].startswith("# ") or all(LOOKS_NUMERIC.fullmatch(name) for name in names):
            continue
        rest = [other for _, other in itertools.islice(numbered, place + 1, None)]
        below = [other for other in rest if len(other) == len(row)]
        # One column may go unnamed, as a data frame's index does.
        if 2 * len(below) > len(rest) and len(names) >= max(len(filled(other)) for other in below[:20]) - 1:
            return line, separator, row, below
    return None
