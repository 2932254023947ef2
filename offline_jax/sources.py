"""`load_dataset`: chooses the reader for a source."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import minari
from numpy.typing import ArrayLike

from offline_jax.collection import recipes
from offline_jax.data import arrays, minari_reader, mixture
from offline_jax.data.dataset import Dataset, checked_bounds
from offline_jax.errors import InputError, first_line


def load_dataset(source: Any, *, action_bounds: tuple[ArrayLike, ArrayLike] | None = None) -> Dataset:
    """Reads and checks transitions.

    Args:
        source: a built-in or Minari id, a Minari folder or `MinariDataset`, an HDF5 file in D4RL's
            layout, a mixture such as `A@0.9+B@0.1`, or a dict of arrays.
        action_bounds: `(low, high)`, in place of the source's own.
    """
    if isinstance(source, Dataset):
        dataset = source
    elif isinstance(source, Mapping):
        dataset = arrays.read_arrays(source)
    elif isinstance(source, minari.MinariDataset):
        dataset = minari_reader.read_minari(source.storage.data_path, source.episode_indices)
    elif isinstance(source, str | os.PathLike) and (name := os.fspath(source)):
        try:
            dataset = dataclasses.replace(_read_named(name), source=name)
        except (InputError, OSError) as error:
            reason = error if isinstance(error, InputError) else first_line(error)
            raise InputError(f"Cannot load {name}. {reason}") from error
    else:
        raise InputError(f"A dataset is an id, a path or a dict of arrays, not {source!r:.60}.")
    if action_bounds is None:
        return dataset
    return dataclasses.replace(dataset, action_bounds=checked_bounds(action_bounds, dataset.actions.shape[1]))


def _read_named(name: str) -> Dataset:
    path = Path(name).expanduser()
    if path.is_dir():
        return minari_reader.read_minari(minari_reader.find_data_folder(path))
    if path.exists():
        if not h5py.is_hdf5(path):
            raise InputError("It is not an HDF5 file. Load other formats yourself, and pass a dict of arrays.")
        return arrays.read_hdf5(path)
    if parts := mixture.parse_mixture(name):
        return mixture.mix([load_dataset(source) for source, _ in parts], [amount for _, amount in parts])
    if name.startswith(recipes.NAMESPACE):
        recipes.ensure_collected(name)
    elif not minari_reader.MINARI_ID.fullmatch(name):
        raise InputError("There is no such file or folder, and a Minari id looks like mujoco/hopper/medium-v0.")
    return minari_reader.read_minari_id(name)
