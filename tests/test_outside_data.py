"""Files that other people made. `make test-outside SHARED=FOLDER` runs these."""

import os
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import offline_jax
from offline_jax.evaluation import d4rl
from tests.helpers import small_config

pytestmark = pytest.mark.outside_data


@pytest.fixture
def logs():
    return Path(os.environ["OFFLINE_JAX_SHARED"], "logs")


def test_minari_door_trains_without_its_simulator(logs, tmp_path):
    dataset = offline_jax.load_dataset(logs / "minari-door-human")
    assert (dataset.observations.shape, dataset.actions.shape, dataset.num_episodes) == ((6729, 39), (6729, 28), 25)
    assert not dataset.terminations.any() and dataset.mean_return == pytest.approx(802.8, abs=0.05)
    result = offline_jax.train(small_config("bcq"), dataset, tmp_path / "run")
    assert result.returns == [] and np.abs(result.policy()(dataset.observations[:100])).max() <= 1


@pytest.mark.parametrize(("name", "mean_return"), [("pendulum", -180.5), ("pendulum_random", -1223.6)])
def test_pendulum_files(logs, name, mean_return):
    dataset = offline_jax.load_dataset(logs / f"h5-pendulum/{name}_v1.1.0.h5")
    assert (len(dataset), dataset.num_episodes, dataset.terminations.sum()) == (99_000, 500, 0)
    assert dataset.mean_return == pytest.approx(mean_return, abs=0.05)


@pytest.mark.parametrize(
    ("name", "options", "rows", "episodes", "terminated", "mean_return"),
    [
        ("energy-dispatch-parquet/expert.parquet", {}, 4320, 180, 180, -38_614.5),
        ("energy-dispatch-parquet/mixed.parquet", {}, 1440, 60, 60, -151_963.7),
        ("coach-acrobot-csv/acrobot_dataset.csv", {"time_limit": 500}, 9804, 30, 17, -326.2),
    ],
)
def test_tables_load_and_train(logs, name, options, rows, episodes, terminated, mean_return, tmp_path):
    dataset = offline_jax.load_dataset(logs / name, **options)
    assert (len(dataset), dataset.num_episodes, dataset.terminations.sum()) == (rows, episodes, terminated)
    assert dataset.mean_return == pytest.approx(mean_return, abs=0.06)
    config = small_config("cql", estimate__when="auto", estimate__steps=50)
    assert np.isfinite(offline_jax.train(config, dataset, tmp_path).summary["members"][0]["estimate"]["value"])


@pytest.mark.parametrize("task", d4rl.TASKS)
def test_d4rl_rows_replay_in_our_d4rl_environments(logs, task):
    dataset = offline_jax.load_dataset(logs.parent / f"benchmarks/d4rl-10k/{task.lower()}-medium.npz")
    env, errors = gymnasium.make(d4rl.d4rl_id(task)).unwrapped, []
    for row in range(0, len(dataset), 50):
        env.set_state(*np.split(np.append(0, dataset.observations[row]), [env.model.nq]))
        errors.append(np.abs(env.step(dataset.actions[row])[0] - dataset.next_observations[row]).max())
    assert np.median(errors) < 1e-6
