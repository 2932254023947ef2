"""metrics.csv: a row for each member and stretch of updates."""

import csv
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from offline_jax import storage
from offline_jax.errors import InputError

FIRST_COLUMNS = ("step", "member", "seed", "return", "diverged_at")


def append(path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        if file.tell() == 0:
            writer.writeheader()
        writer.writerows(rows)


def flush_to_disk(path: Path) -> None:
    with path.open("a") as file:
        os.fsync(file.fileno())


def rewind(path: Path, columns: Sequence[str], members: Collection[int], step: int) -> None:
    """Drops these members' rows after `step`, which a run that continues from there writes again."""
    with storage.staged(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for row in _rows(path) if row["member"] not in members or row["step"] <= step)


def read(path: Path, num_members: int) -> dict[str, np.ndarray]:
    """Each column as [logged steps, members], with NaN where a member has no value."""
    rows = list(_rows(path))
    steps, places = np.unique([row["step"] for row in rows], return_inverse=True)
    members = np.array([row["member"] for row in rows], int)
    columns = {name: np.full((len(steps), num_members), np.nan) for name in (rows[0] if rows else FIRST_COLUMNS)}
    for name, column in columns.items():
        column[places, members] = [float(row[name]) if row[name] != "" else np.nan for row in rows]
    columns["step"][:] = steps[:, None]
    return columns


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    if not path.exists():
        return
    with path.open(newline="", encoding="utf-8") as file:
        try:
            # A kill or a full disk can cut the last line short.
            for row in csv.DictReader(line for line in file if line.endswith("\n")):
                yield row | {"step": int(row["step"]), "member": int(row["member"])}
        except (KeyError, TypeError, ValueError, csv.Error) as error:
            raise InputError(f"{path} is damaged, or another program has changed it.") from error
