"""Stacks each observation with those before it."""

import dataclasses

import numpy as np

from offline_jax.data import memory
from offline_jax.data.dataset import Dataset
from offline_jax.errors import InputError


def with_history(dataset: Dataset, length: int) -> Dataset:
    """The newest is last. Copies of an episode's first observation stand in for those before it."""
    if length == dataset.layout.history:
        return dataset
    if dataset.layout.history > 1 or not dataset.has_whole_episodes():
        raise InputError("`history` needs single observations in rows that follow one another.")
    size = dataset.layout.size
    memory.require(len(dataset), length * size, dataset.action_size)
    firsts = np.repeat(dataset.episode_ends - dataset.episode_lengths, dataset.episode_lengths)
    windows = np.maximum(np.arange(len(dataset))[:, None] + np.arange(1 - length, 1), firsts[:, None])
    stacked = dataset.observations[windows].reshape(len(dataset), -1)
    return dataclasses.replace(
        dataset,
        observations=stacked,
        next_observations=np.hstack([stacked[:, size:], dataset.next_observations]),
        layout=dataclasses.replace(dataset.layout, history=length),
        notes=(*dataset.notes, f"Each observation stacks the last {length}."),
    )
