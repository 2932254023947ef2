"""Reads named arrays with one row per step: a dict, an `.npz` file, or HDF5 in D4RL's or d3rlpy's first layout."""

import contextlib
import math
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from offline_jax.data import memory
from offline_jax.data.actions import as_actions
from offline_jax.data.assembly import assemble
from offline_jax.data.dataset import Dataset
from offline_jax.data.layout import Layout, as_numbers
from offline_jax.data.tables import roles
from offline_jax.errors import InputError, first_line

SPELLINGS = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action"),
    "rewards": roles.USUAL["reward"],
    "next_observations": ("next_observations", "next_observation", "next_obs", "next_states", "next_state"),
    "terminations": roles.USUAL["terminated"],
    "truncations": roles.USUAL["truncated"],
}
COLUMN_BY_SPELLING = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}
REQUIRED = ("observations", "actions", "rewards")


class NpzArray:
    """An array in an `.npz` file, which is read only when it is needed."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self.archive, self.name = archive, name
        with archive.open(name) as file:
            is_first_version = np.lib.format.read_magic(file) == (1, 0)
            read_header = (
                np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
            )
            self.shape, _, self.dtype = read_header(file)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.dtype.hasobject:
            raise InputError(f"{self.name} holds pickled Python objects, which are never loaded. Save plain arrays.")
        with self.archive.open(self.name) as file:
            return np.asarray(np.lib.format.read_array(file, allow_pickle=False), dtype)


@contextlib.contextmanager
def open_arrays(path: Path) -> Iterator[Mapping[str, Any]]:
    """The arrays of an HDF5 or `.npz` file, unread."""
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                if "episode_0" in file:
                    raise InputError("This is a part of a Minari dataset. Give the dataset's folder instead.")
                yield file
        else:
            with zipfile.ZipFile(path) as archive:
                yield {name[:-4]: NpzArray(archive, name) for name in archive.namelist() if name.endswith(".npy")}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"It cannot be read, and may be damaged: {first_line(error)}") from error


def is_table(source: Mapping[str, Any]) -> bool:
    """Whether the arrays are rather a table's columns, such as `obs_0`, or mark their episodes as a table does."""
    names = {roles.normal(key) for key in source}
    has_flags = all(names & set(SPELLINGS[name]) for name in ("terminations", "truncations"))
    has_marks = names & {*roles.USUAL["episode"], *roles.USUAL["start"]}
    return bool(has_marks and not has_flags) or not names & set(SPELLINGS["observations"])


def read_arrays(source: Mapping[str, Any], action_type: str = "auto") -> Dataset:
    given = {name: source[key] for name, key in _find_columns(source).items()}
    _require_memory(given)
    is_from_file = all(isinstance(values, h5py.HLObject | NpzArray) for values in given.values())
    given = {name: _read(values, as_float32=name.endswith("observations")) for name, values in given.items()}
    layout = Layout.of(given["observations"], leading_axes=1)
    if action_type == "auto" and "discrete_action" in source:
        action_type = "discrete" if np.asarray(source["discrete_action"]) else "continuous"
    columns = {
        name: layout.stack(values) if name.endswith("observations") else as_numbers(values, name)
        for name, values in given.items()
        if name != "actions"
    }
    try:
        columns["actions"] = np.asarray(given["actions"])
    except ValueError as error:
        raise InputError("The rows of actions differ in length.") from error
    lengths = {name: len(column) if column.ndim else 0 for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} {length:,}" for name, length in lengths.items())
        raise InputError(f"The arrays differ in length: {listed}. Each needs one row per step.")
    rows = lengths["rewards"]
    if rows == 0:
        raise InputError("The arrays are empty.")

    terminations, truncations = (_flags(columns, name, rows) for name in ("terminations", "truncations"))
    is_last = terminations | truncations
    is_last[-1] = True
    actions = as_actions(columns["actions"], action_type, may_be_labels=columns["actions"].dtype.kind != "f")
    rewards = _one_per_row(columns["rewards"], "rewards")
    return assemble(
        columns["observations"],
        actions,
        rewards,
        terminations,
        is_last,
        layout,
        columns.get("next_observations"),
        may_overwrite=is_from_file,
    )


def _require_memory(given: Mapping[str, Any]) -> None:
    def size(node: Any) -> int:
        """The numbers that are still on the disk."""
        if isinstance(node, Mapping):
            return sum(map(size, node.values()))
        return math.prod(node.shape) if isinstance(node, h5py.Dataset | NpzArray) else 0

    if rows := size(given["rewards"]):
        memory.require(rows, size(given["observations"]) // rows, size(given["actions"]) // rows)


def _read(node: Any, as_float32: bool) -> Any:
    if isinstance(node, Mapping):
        return {key: _read(child, as_float32) for key, child in node.items()}
    if isinstance(node, h5py.Dataset):
        return (node.astype(np.float32) if as_float32 and node.dtype.kind == "f" else node)[()]
    if isinstance(node, NpzArray):
        return as_numbers(np.asarray(node), node.name) if as_float32 else np.asarray(node)
    return node


def _find_columns(source: Mapping[str, Any]) -> dict[str, str]:
    """The key under which the source keeps each of its columns."""
    found: dict[str, str] = {}
    for key in source:
        if name := COLUMN_BY_SPELLING.get(roles.normal(key)):
            if name in found:
                raise InputError(f"Both {found[name]!r} and {key!r} could be the {name}. Keep one of them.")
            found[name] = key
    if missing := [name for name in REQUIRED if name not in found]:
        raise InputError(f"There are no {' or '.join(missing)} among: {roles.listed(list(source))}.")
    if not {"terminations", "truncations"} <= found.keys():
        for key in source:
            if key not in found.values() and roles.may_mark_episodes(key):
                raise InputError(
                    f"{key!r} may mark episodes, but does not tell terminations from time limits. "
                    f"Set terminated={key} or truncated={key}, or give both 'terminations' and 'truncations'."
                )
    return found


def _one_per_row(column: np.ndarray, name: str) -> np.ndarray:
    if column.size != len(column):
        raise InputError(f"{name} must have one value per row, but has shape {column.shape}.")
    return column.ravel()


def _flags(columns: dict[str, np.ndarray], name: str, rows: int) -> np.ndarray:
    values = _one_per_row(columns.get(name, np.zeros(rows, bool)), name)
    if (wrong := np.flatnonzero((values != 0) & (values != 1))).size:
        raise InputError(f"{name} must be 0 or 1, but row {wrong[0]} (counting from 0) holds {values[wrong[0]]}.")
    return values == 1
