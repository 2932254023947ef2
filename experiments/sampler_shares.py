"""What each sampler draws from a mixture: `python -m experiments.sampler_shares [FILE ...]`.

Without files it mixes the built-in datasets. A file is D4RL-layout HDF5 with about 900,000 random
rows, then 100,000 expert ones, and an `infos/part` of 1 on the latter. No sampler sees that label.
"""

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

import offline_jax
from offline_jax.collection.behaviours import TASKS
from offline_jax.data.mixture import ROW_COLUMNS

Labelled = tuple[offline_jax.Dataset, np.ndarray]  # and whether each row is the expert's


def built_in(task: str) -> Labelled:
    random, expert = f"builtin/{task}/random-900000-v0", f"builtin/{task}/expert-100000-v0"
    random_rows, expert_rows = (len(offline_jax.load_dataset(part)) for part in (random, expert))
    dataset = offline_jax.load_dataset(f"{random}@{random_rows}+{expert}@{expert_rows}")
    return dataset, np.arange(len(dataset)) >= random_rows


def from_file(path: Path) -> Labelled:
    with h5py.File(path) as file:
        return offline_jax.load_dataset(path), file["infos/part"][()] == 1


def cases(dataset: offline_jax.Dataset, is_expert: np.ndarray) -> Iterator[tuple[str, str, Labelled]]:
    """Each case's sampler, its description, and its data."""

    def take(rows: np.ndarray, names: tuple[str, ...] = (*ROW_COLUMNS, "truncations")) -> Labelled:
        return offline_jax.load_dataset({name: getattr(dataset, name)[rows] for name in names}), is_expert[rows]

    for name in ("cluster", "return", "quality"):
        yield name, "90% random", (dataset, is_expert)
    mixed_up, labels = take(np.random.default_rng(0).permutation(len(dataset)), ROW_COLUMNS)
    yield "quality", "shuffled, episodes unknown", (mixed_up, labels)
    unlinked = dataclasses.replace(mixed_up, next_observations=mixed_up.next_observations * np.float32(1.00001))
    yield "quality", "shuffled, no row's successor present", (unlinked, labels)
    late = np.zeros_like(dataset.rewards)
    late[dataset.episode_ends - 1] = dataset.episode_returns
    yield "quality", "reward paid at the end", (dataclasses.replace(dataset, rewards=late), is_expert)
    random, expert = np.flatnonzero(~is_expert), np.flatnonzero(is_expert)
    yield "quality", "99% random", take(np.append(random, expert[: len(random) // 99]))
    yield "quality", "90% expert", take(np.append(random[-len(expert) // 9 :], expert))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    files = parser.parse_args().files
    names = [path.stem for path in files] or list(TASKS)
    table: dict[tuple[str, str], list[str]] = {}
    for mixture in map(from_file, files) if files else map(built_in, TASKS):
        for sampler, description, (dataset, is_expert) in cases(*mixture):
            weights = offline_jax.sampling_weights(dataset, sampler)
            share, size = weights[is_expert].sum(), 1 / np.square(weights).sum() / is_expert.sum()
            table.setdefault((sampler, description), []).append(f"{share:.1%} ({size:.2f})")
    print("The expert's share of the draws (and the effective sample size over the number of expert rows):\n")
    for row in (["sampler", "data", *names], ["---"] * (2 + len(names)), *([*key, *row] for key, row in table.items())):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
