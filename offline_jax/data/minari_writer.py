"""Writes a local Minari dataset, whole or not at all."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gymnasium
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from offline_jax import storage
from offline_jax.data.dataset import Episode


def write_minari(folder: Path, episodes: Iterable[Episode], env: gymnasium.Env, metadata: dict[str, Any]) -> None:
    """`metadata` holds Minari's own keys, `dataset_id` among them."""
    with storage.staged(folder) as scratch:
        scratch.mkdir()
        store = MinariStorage.new(scratch / "data", env.observation_space, env.action_space, env.spec)
        store.update_metadata(metadata | {"minari_version": minari.__version__})
        store.update_episodes(map(_buffer, episodes))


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
