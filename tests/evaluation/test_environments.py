import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from offline_jax import load_dataset
from offline_jax.data.dataset import EnvRecord
from offline_jax.evaluation.environments import action_bounds, make_environments
from offline_jax.evaluation.rollouts import episode_returns, roll_out
from tests.helpers import target_arrays, target_reward

DATASET = load_dataset(target_arrays())


def best_action(observations):
    return 50 + 40 * observations[:, :1]


def test_the_datasets_own_environment_gets_its_arguments():
    dataset = dataclasses.replace(DATASET, env=EnvRecord("Target-v0", {"bonus": 2.0, "max_episode_steps": 3}, []))
    envs = make_environments("", dataset, 2)
    assert_allclose(episode_returns(envs, best_action, 0, dataset.layout), [6, 6], atol=1e-6)
    assert_array_equal(action_bounds(dataset, envs), [[0], [100]])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (None, "names no environment"),
        (EnvRecord("tests.helpers:Target-v0", {}, []), "not registered here"),
        (EnvRecord("Target-v0", {}, ["NormalizeObservation"]), "wrappers"),
        (EnvRecord("Pendulum-v1", {}, []), "does not fit"),
    ],
)
def test_without_a_usable_environment_there_are_no_rollouts(record, reason, capsys):
    assert make_environments("", dataclasses.replace(DATASET, env=record), 2) == []
    assert reason in capsys.readouterr().err


def test_episodes_end_even_without_a_time_limit():
    envs = make_environments("EndlessTarget-v0", DATASET, 1) + make_environments("EndlessTarget-v0", DATASET, 1, 7)
    episodes = roll_out(envs, lambda rows: np.full((len(rows), 1), 30, np.float32), [0, 1], DATASET.layout)
    assert [(len(episode.rewards), episode.terminated) for episode in episodes] == [(1000, False), (7, False)]
    for episode in episodes:
        assert_allclose(episode.rewards, target_reward(episode.observations[:-1], episode.actions), atol=1e-6)
