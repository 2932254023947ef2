"""Reads named columns with one row per step: a dict of arrays, or an HDF5 file in D4RL's layout."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from offline_jax.data.dataset import Dataset, assemble
from offline_jax.data.layout import Layout, as_numbers
from offline_jax.errors import InputError, first_line

SPELLINGS = {
    "observations": ("observations", "observation", "obs"),
    "actions": ("actions", "action"),
    "rewards": ("rewards", "reward"),
    "next_observations": ("next_observations", "next_observation", "next_obs"),
    "terminations": ("terminations", "terminals", "terminated", "terminal"),
    "truncations": ("truncations", "timeouts", "truncated", "timeout", "episode_terminals"),
}
COLUMN_BY_SPELLING = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}
REQUIRED = ("observations", "actions", "rewards")
# A column with one of these in its name may mark episodes, so leaving it unread could join them.
EPISODE_HINTS = (
    "done",
    "episode",
    "traj",
    "term",
    "trunc",
    "timeout",
    "mask",
    "first",
    "last",
    "start",
    "reset",
)


def read_hdf5(path: Path) -> Dataset:
    def read(node: Any) -> Any:
        return {key: read(child) for key, child in node.items()} if isinstance(node, h5py.Group) else node[()]

    try:
        with h5py.File(path, "r") as file:
            if "episode_0" in file:
                raise InputError("This is a part of a Minari dataset. Give the dataset's folder instead.")
            if "discrete_action" in file and file["discrete_action"][()]:
                raise InputError("Its actions are discrete. Only continuous actions are supported.")
            columns = {name: read(file[key]) for name, key in _find_columns(file).items()}
    except OSError as error:
        raise InputError(f"It cannot be read as HDF5: {first_line(error)}") from error
    return read_arrays(columns)


def read_arrays(source: Mapping[str, Any]) -> Dataset:
    given = {name: source[key] for name, key in _find_columns(source).items()}
    layout = Layout.of(given["observations"], leading_axes=1)
    columns = {
        name: layout.stack(values) if name.endswith("observations") else as_numbers(values, name)
        for name, values in given.items()
    }
    lengths = {name: len(column) if column.ndim else 0 for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} {length:,}" for name, length in lengths.items())
        raise InputError(f"The arrays differ in length: {listed}. Each needs one row per step.")
    rows = lengths["rewards"]
    if rows == 0:
        raise InputError("The arrays are empty.")
    if np.asarray(given["actions"]).dtype.kind != "f" and columns["actions"].size == rows:
        raise InputError(
            "The actions are one column of integers, so they look discrete. Only continuous actions are "
            "supported; if these are amounts and not labels, convert them to floats."
        )

    terminations, truncations = (_flags(columns, name, rows) for name in ("terminations", "truncations"))
    is_last = terminations | truncations
    is_last[-1] = True
    observations, next_observations = columns["observations"], columns.get("next_observations")
    lacks_next = is_last & (next_observations is None)
    if next_observations is None:
        next_observations = np.roll(observations, -1, axis=0)
        next_observations[is_last] = observations[is_last]
    actions, rewards = columns["actions"].reshape(rows, -1), _one_per_row(columns["rewards"], "rewards")
    return assemble(observations, actions, rewards, next_observations, terminations, is_last, lacks_next, layout)


def _find_columns(source: Mapping[str, Any]) -> dict[str, str]:
    """The key under which the source keeps each of its columns."""
    found: dict[str, str] = {}
    for key in source:
        if name := COLUMN_BY_SPELLING.get(str(key).strip().lower()):
            if name in found:
                raise InputError(f"Both {found[name]!r} and {key!r} could be the {name}. Keep one of them.")
            found[name] = key
    if missing := [name for name in REQUIRED if name not in found]:
        raise InputError(f"There are no {' or '.join(missing)} among: {', '.join(map(str, list(source)[:20]))}.")
    if not {"terminations", "truncations"} <= found.keys():
        for key in source:
            if key not in found.values() and any(hint in str(key).lower() for hint in EPISODE_HINTS):
                raise InputError(
                    f"{key!r} may mark episodes, but does not tell terminations from time limits. "
                    "Give both 'terminations' and 'truncations'."
                )
    return found


def _one_per_row(column: np.ndarray, name: str) -> np.ndarray:
    if column.size != len(column):
        raise InputError(f"{name} must have one value per row, but has shape {column.shape}.")
    return column.ravel()


def _flags(columns: dict[str, np.ndarray], name: str, rows: int) -> np.ndarray:
    values = _one_per_row(columns.get(name, np.zeros(rows)), name)
    if (wrong := np.flatnonzero((values != 0) & (values != 1))).size:
        raise InputError(f"{name} must be 0 or 1, but row {wrong[0]} (counting from 0) holds {values[wrong[0]]}.")
    return values == 1
