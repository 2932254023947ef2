"""`load_dataset`: chooses the reader for a source."""

import dataclasses
import glob
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import minari
import pyarrow as pa
from numpy.typing import ArrayLike

from offline_jax.collection import recipes
from offline_jax.data import arrays, minari_reader, mixture
from offline_jax.data.dataset import Dataset, checked_bounds
from offline_jax.data.history import with_history
from offline_jax.data.options import DataOptions, join
from offline_jax.data.tables.csv_file import CsvFile
from offline_jax.data.tables.reader import read_table
from offline_jax.data.tables.roles import natural_key
from offline_jax.data.tables.typed_files import Frame, NamedArrays, ParquetFile
from offline_jax.errors import InputError, first_line

TEXT_SUFFIXES, PARQUET_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz"), (".parquet", ".pq")
TABLE_SUFFIXES = TEXT_SUFFIXES + PARQUET_SUFFIXES
Reward = Callable[..., Any] | None


def load_dataset(source: Any, *, action_bounds: tuple[ArrayLike, ArrayLike] | None = None, **options: Any) -> Dataset:
    """Reads and checks transitions.

    Args:
        source: a built-in or Minari id; a file, a folder, a glob or a list of files; a mixture such as
            `A@0.9+B@0.1`; a data frame, a dict of arrays or a `MinariDataset`.
        action_bounds: `(low, high)`, in place of the source's own.
        options: a config's `data.*` keys, such as `observations=["obs_*", "speed"]`. `reward` may also be a
            function, which is given a mapping from a table's column names to arrays.
    """
    reward = options.pop("reward") if callable(options.get("reward")) else None
    if action_bounds is not None:
        try:
            low, high = action_bounds
        except (TypeError, ValueError):
            raise InputError("action_bounds must be (low, high).") from None
        options |= {"action_low": join(low), "action_high": join(high)}
    checked = DataOptions.from_arguments(options)
    dataset = _read(source, checked, reward)
    if checked.action_low or checked.action_high:
        if dataset.action_labels is not None:
            raise InputError("Discrete actions take no bounds. If they are amounts, set action_type=continuous.")
        bounds = checked_bounds(checked.bounds(dataset.action_bounds), dataset.action_size)
        dataset = dataclasses.replace(dataset, action_bounds=bounds)
    return with_history(dataset, checked.history) if checked.history > 1 else dataset


def _read(source: Any, options: DataOptions, reward: Reward) -> Dataset:
    if isinstance(source, str | os.PathLike) and (name := os.fspath(source)):
        try:
            return dataclasses.replace(_read_named(name, options, reward), source=name)
        except (InputError, OSError, pa.ArrowException) as error:
            reason = error if isinstance(error, InputError) else first_line(error)
            raise InputError(f"Cannot load {name}. {reason}") from error
    if isinstance(source, Mapping):
        return _read_arrays(source, options, reward)
    if isinstance(source, list | tuple) and source and all(isinstance(item, str | os.PathLike) for item in source):
        try:
            return _read_tables([Path(item).expanduser() for item in source], options, reward)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot load these files. {first_line(error)}") from error
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        return read_table([Frame(source)], options, reward)
    if not isinstance(source, Dataset | minari.MinariDataset):
        raise InputError(f"A dataset is an id, a path, a data frame or a dict of arrays, not {source!r:.60}.")
    _refuse_table_options(options, reward)
    if isinstance(source, Dataset):
        return source
    return minari_reader.read_minari(source.storage.data_path, source.episode_indices)


def _read_named(name: str, options: DataOptions, reward: Reward) -> Dataset:
    path = Path(name).expanduser()
    if path.is_file() and (h5py.is_hdf5(path) or path.suffix.lower() == ".npz"):
        with arrays.open_arrays(path) as file:
            return _read_arrays(file, options, reward)
    if path.is_file():
        return _read_tables([path], options, reward)
    if path.is_dir():
        tables = [file for file in path.iterdir() if file.name.lower().endswith(TABLE_SUFFIXES)]
        if tables := [file for file in tables if not file.name.startswith((".", "_", "~"))]:
            return _read_tables(_sorted(tables), options, reward)
        _refuse_table_options(options, reward)
        return minari_reader.read_minari(minari_reader.find_data_folder(path))
    if parts := mixture.parse_mixture(name):
        return mixture.mix([_read(source, options, reward) for source, _ in parts], [amount for _, amount in parts])
    if files := [Path(file) for file in glob.glob(os.fspath(path), recursive=True)]:  # noqa: PTH207
        return _read_tables(_sorted(files), options, reward)
    if not (name.startswith(recipes.NAMESPACE) or minari_reader.MINARI_ID.fullmatch(name)):
        raise InputError("There is no such file or folder, and a Minari id looks like mujoco/hopper/medium-v0.")
    _refuse_table_options(options, reward)
    if name.startswith(recipes.NAMESPACE):
        recipes.ensure_collected(name)
    return minari_reader.read_minari_id(name)


def _read_arrays(source: Mapping[str, Any], options: DataOptions, reward: Reward) -> Dataset:
    if reward or set(options.for_tables) - {"action_type"} or arrays.is_table(source):
        return read_table([NamedArrays(source)], options, reward)
    return arrays.read_arrays(source, options.implied_action_type)


def _read_tables(files: Sequence[Path], options: DataOptions, reward: Reward) -> Dataset:
    for file in files:
        if not file.name.lower().endswith((*TABLE_SUFFIXES, ".txt", ".tab")):
            formats = "CSV, TSV or Parquet" if len(files) > 1 else "CSV, TSV, Parquet, HDF5 or .npz"
            raise InputError(f"{file.name} is not {formats}. Save it as one of those, or pass a data frame in Python.")
    parts = [
        ParquetFile(file) if file.suffix.lower() in PARQUET_SUFFIXES else CsvFile(file, options.decimal)
        for file in files
    ]
    return read_table(parts, options, reward)  # type: ignore[arg-type]


def _sorted(files: list[Path]) -> list[Path]:
    return sorted(files, key=lambda file: natural_key(os.fspath(file)))


def _refuse_table_options(options: DataOptions, reward: Reward) -> None:
    if given := options.for_tables + ["reward"] * bool(reward):
        raise InputError(f"{', '.join(given)} applies to tables and arrays, and this source describes itself.")
