"""Writes a local Minari dataset, whole or not at all."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import minari
import numpy as np
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from minari.storage import get_dataset_path

from offline_jax import storage
from offline_jax.console import progress_bar
from offline_jax.data.dataset import Dataset, Episode
from offline_jax.data.minari_reader import MINARI_ID
from offline_jax.errors import InputError


def write_minari(
    dataset_id: str,
    episodes: Iterable[Episode],
    spaces: tuple[gymnasium.Space, gymnasium.Space],
    spec: EnvSpec | None,
    description: str,
    files: Mapping[str, Callable[[Path], None]] | None = None,
) -> None:
    """`spaces` are the observations' and the actions'. `files` has a writer for each further file in the folder."""
    with storage.staged(get_dataset_path(dataset_id)) as scratch:
        scratch.mkdir()
        store = MinariStorage.new(scratch / "data", *spaces, spec)
        about = {"dataset_id": dataset_id, "description": description, "minari_version": minari.__version__}
        store.update_metadata(about)
        store.update_episodes(map(_buffer, episodes))
        for name, write in (files or {}).items():
            write(scratch / name)


def save_as_minari(dataset: Dataset, dataset_id: str) -> None:
    """Writes a loaded dataset under a new id."""
    if not MINARI_ID.fullmatch(dataset_id):
        raise InputError(f"{dataset_id!r} is no Minari id. One looks like mine/hopper-mix-v0.")
    if get_dataset_path(dataset_id).exists():
        raise InputError(f"{get_dataset_path(dataset_id)} exists already. Choose another id, or delete it.")
    [(name, shape), *others] = dataset.layout.parts
    if name or others or len(shape) != 1:
        raise InputError(f"Only vectors can be written as observations, and these have shape {dataset.layout}.")
    spec = None
    if (env := dataset.env) and not env.wrappers:
        kwargs = dict(env.kwargs)
        time_limit = kwargs.pop("max_episode_steps")
        known = gymnasium.registry.get(env.id)
        entry_point = known.entry_point if known and isinstance(known.entry_point, str) else None
        spec = EnvSpec(env.id, entry_point, max_episode_steps=time_limit, kwargs=kwargs)
    spaces = gymnasium.spaces.Box(-np.inf, np.inf, dataset.observations.shape[1:]), _action_space(dataset)
    with progress_bar(f"Writing {dataset_id}", dataset.num_episodes, "episodes", dataset.episodes()) as episodes:
        write_minari(dataset_id, episodes, spaces, spec, "Written by offline_jax.")


def _action_space(dataset: Dataset) -> gymnasium.Space:
    if (labels := dataset.action_labels) is None:
        return gymnasium.spaces.Box(*dataset.action_bounds)
    if labels.dtype.kind != "i":
        raise InputError("Minari holds only whole numbers as discrete actions.")
    return gymnasium.spaces.Discrete(labels[-1] - labels[0] + 1, start=labels[0])


def _buffer(episode: Episode) -> EpisodeBuffer:
    is_last = np.arange(len(episode.rewards)) == len(episode.rewards) - 1
    columns: dict[str, Any] = {
        "observations": episode.observations,
        "actions": episode.actions,
        "rewards": episode.rewards,
        "terminations": is_last & episode.terminated,
        "truncations": is_last & (not episode.terminated),
    }
    return EpisodeBuffer(**columns)
