"""Reads a Minari dataset, without its simulator."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import minari
import numpy as np
from minari.dataset.minari_storage import MinariStorage
from minari.storage import get_dataset_path

from offline_jax import storage
from offline_jax.data import memory
from offline_jax.data.assembly import assemble
from offline_jax.data.dataset import Dataset, EnvRecord, checked_bounds
from offline_jax.data.layout import Layout, as_numbers
from offline_jax.errors import InputError, first_line

MINARI_ID = re.compile(r"\w[\w-]*(/\w[\w-]*)*-v\d+")
# Minari takes about 0.5 ms to read an episode, so with more than this the arrays are kept beside it.
EPISODES_WORTH_KEEPING = 2_000
KEPT_ARRAYS = "offline_jax_arrays.npz"
HARMLESS_WRAPPERS = {"RecordEpisodeStatistics", "RecordVideo"}


def read_minari_id(dataset_id: str) -> Dataset:
    """Reads a dataset under Minari's root, and downloads it first if it is missing or partial."""
    folder = get_dataset_path(dataset_id)
    if not _is_complete(folder / "data"):
        try:
            minari.download_dataset(dataset_id, force_download=folder.exists())
        except Exception as error:  # each of Minari's remotes raises its own client's errors
            raise InputError(
                f"It is not in {get_dataset_path('')}, and Minari could not download it: {first_line(error)}\n"
                "Check the id and the connection, or give the dataset's folder."
            ) from error
    return read_minari(folder / "data", kept=folder / KEPT_ARRAYS)


def find_data_folder(folder: Path) -> Path:
    """The `data` folder of the one Minari dataset in, or at, `folder`."""
    for depth in range(6):
        files = folder.glob("*/" * depth + "metadata.json")
        found = sorted(file.parent for file in files if depth == 0 or file.parent.name == "data")
        if len(found) > 1:
            names = ", ".join(str(data.parent.relative_to(folder)) for data in found)
            raise InputError(f"This folder holds several Minari datasets. Give one of: {names}.")
        if found:
            return found[0]
    raise InputError("This folder holds no CSV or Parquet file, and no Minari dataset (data/metadata.json).")


def read_minari(data: Path, episodes: Iterable[int] | None = None, kept: Path | None = None) -> Dataset:
    try:
        metadata = MinariStorage.read_raw_metadata(data)
        if not {"observation_space", "action_space"} <= metadata.keys():
            # Minari would find them by running the entry point that the dataset names.
            raise InputError("Its metadata.json lacks the spaces. Save it again with a current Minari.")
        store = MinariStorage.read(data)
        space = store.action_space
        if not isinstance(space, gymnasium.spaces.Box | gymnasium.spaces.Discrete):
            raise InputError(f"Its action space is {space}. Only Box and Discrete actions are supported.")
        layout = Layout.of(store.observation_space.sample(), leading_axes=0)
        memory.require(store.total_steps, layout.size, gymnasium.spaces.flatdim(space))
        indices = range(store.total_episodes) if episodes is None else episodes
        if kept and store.total_episodes > EPISODES_WORTH_KEEPING:
            columns = _kept_columns(store, layout, kept)
        else:
            columns = _columns(store.get_episodes(indices), layout)
        env = _env_record(metadata)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, ImportError, NotImplementedError) as error:
        raise InputError(f"Minari cannot read {data}, which may be damaged: {first_line(error)}") from error
    if isinstance(space, gymnasium.spaces.Discrete):
        columns["actions"] = columns["actions"][:, 0].astype(np.int64)
        return dataclasses.replace(assemble(**columns, layout=layout, may_overwrite=True), env=env)
    bounds = checked_bounds((space.low, space.high), columns["actions"].shape[1])
    return dataclasses.replace(assemble(**columns, layout=layout, may_overwrite=True), action_bounds=bounds, env=env)


def _is_complete(data: Path) -> bool:
    # Minari's remotes move each file into place whole, but a download can stop between two files.
    return (data / "metadata.json").exists() and len(list(data.iterdir())) > 1


def _kept_columns(store: MinariStorage, layout: Layout, kept: Path) -> dict[str, Any]:
    files = [[file.name, file.stat().st_size, file.stat().st_mtime_ns] for file in sorted(store.data_path.iterdir())]
    with contextlib.suppress(InputError):
        header, columns = storage.read_arrays(kept)
        if header["files"] == files:
            return columns
    columns = _columns(store.get_episodes(range(store.total_episodes)), layout)
    with contextlib.suppress(OSError):  # a read-only or full disk only costs time
        storage.write_arrays(kept, {"files": files}, columns)
    return columns


def _columns(episodes: Iterable[dict[str, Any]], layout: Layout) -> dict[str, np.ndarray]:
    pieces = list(_episode_columns(episodes, layout))
    if not pieces:
        raise InputError("It holds no steps.")
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _episode_columns(episodes: Iterable[dict[str, Any]], layout: Layout) -> Iterator[dict[str, np.ndarray]]:
    for episode in episodes:
        steps = len(episode["rewards"])
        if steps == 0:
            continue
        observations, actions = (
            layout.stack(episode["observations"]),
            as_numbers(episode["actions"], "actions"),
        )
        if len(observations) - steps not in (0, 1) or not len(actions) == len(episode["terminations"]) == steps:
            raise InputError(
                f"Episode {episode['id']} has mismatched lengths: {len(observations)} observations, "
                f"{len(actions)} actions, {steps} rewards and {len(episode['terminations'])} terminations."
            )
        is_last = np.arange(steps) == steps - 1
        yield {
            "observations": observations[:steps],
            "actions": actions.reshape(steps, -1),
            "rewards": as_numbers(episode["rewards"], "rewards").reshape(steps),
            "next_observations": np.concatenate([observations[1:steps], observations[-1:]]),
            "terminations": np.asarray(episode["terminations"], bool).reshape(steps),
            "is_last": is_last,
            "lacks_next": is_last & (len(observations) == steps),
        }


def _env_record(metadata: dict[str, Any]) -> EnvRecord | None:
    text = metadata.get("eval_env_spec") or metadata.get("env_spec")
    if not text:
        return None
    spec = json.loads(text)
    kwargs = spec.get("kwargs", {}) | {"max_episode_steps": spec.get("max_episode_steps")}
    kwargs.pop("render_mode", None)
    wrappers = [wrapper["name"] for wrapper in spec.get("additional_wrappers", [])]
    return EnvRecord(spec["id"], kwargs, [name for name in wrappers if name not in HARMLESS_WRAPPERS])
