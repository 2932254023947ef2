"""Seconds to compute each sampler's weights: `python -m benchmarks.samplers`, on an idle machine."""

import argparse
import dataclasses
import time

import numpy as np

import offline_jax
from offline_jax.data.mixture import ROW_COLUMNS, mix

SOURCE = "builtin/walker2d/random-900000-v0@0.9+builtin/walker2d/expert-100000-v0@0.1"


def enlarged(dataset: offline_jax.Dataset, copies: int) -> offline_jax.Dataset:
    """Each copy's observations are scaled a little differently, so that no row repeats."""
    parts = [
        dataclasses.replace(
            dataset, observations=dataset.observations * factor, next_observations=dataset.next_observations * factor
        )
        for factor in np.linspace(1, 1.01, copies, dtype=np.float32)
    ]
    return mix(parts, [len(dataset)] * copies)


def shuffled(dataset: offline_jax.Dataset) -> offline_jax.Dataset:
    order = np.random.default_rng(0).permutation(len(dataset))
    return offline_jax.load_dataset({name: getattr(dataset, name)[order] for name in ROW_COLUMNS})


def seconds(dataset: offline_jax.Dataset, name: str) -> float:
    started = time.perf_counter()
    offline_jax.sampling_weights(dataset, name)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default=SOURCE)
    small = offline_jax.load_dataset(parser.parse_args().source)
    large = enlarged(small, 10)
    print(f"The first call, which imports scikit-learn, takes {seconds(small, 'cluster'):.2f} s.\n")
    print(f"| sampler | {len(small):,} rows | {len(large):,} rows | ratio |\n| --- | --- | --- | --- |")
    for label in ("cluster", "return", "quality", "quality, shuffled rows"):
        name, _, is_shuffled = label.partition(",")
        datasets = (shuffled(dataset) if is_shuffled else dataset for dataset in (small, large))
        few, many = (min(seconds(dataset, name) for _ in range(2)) for dataset in datasets)
        print(f"| {label} | {few:.2f} s | {many:.2f} s | {many / few:.1f} |", flush=True)


if __name__ == "__main__":
    main()
