"""Files that other people made. `make test-outside SHARED=FOLDER` runs these."""

import os
from pathlib import Path

import numpy as np
import pytest

import offline_jax
from offline_jax.algorithms import ALGORITHMS
from tests.helpers import small_config

pytestmark = pytest.mark.outside_data


@pytest.fixture
def logs():
    return Path(os.environ["OFFLINE_JAX_SHARED"], "logs")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_minari_door_trains_without_its_simulator(logs, algorithm, tmp_path):
    dataset = offline_jax.load_dataset(logs / "minari-door-human")
    assert (dataset.observations.shape, dataset.actions.shape, dataset.num_episodes) == ((6729, 39), (6729, 28), 25)
    assert not dataset.terminations.any() and dataset.mean_return == pytest.approx(802.8, abs=0.05)
    result = offline_jax.train(small_config(algorithm), dataset, tmp_path / "run")
    assert result.returns == [] and np.abs(result.policy()(dataset.observations[:100])).max() <= 1


@pytest.mark.parametrize(("name", "mean_return"), [("pendulum", -180.5), ("pendulum_random", -1223.6)])
def test_pendulum_files(logs, name, mean_return):
    dataset = offline_jax.load_dataset(logs / f"h5-pendulum/{name}_v1.1.0.h5")
    assert (len(dataset), dataset.num_episodes, dataset.terminations.sum()) == (99_000, 500, 0)
    assert dataset.mean_return == pytest.approx(mean_return, abs=0.05)
