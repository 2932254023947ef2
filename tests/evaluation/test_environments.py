import dataclasses

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from offline_jax import load_dataset
from offline_jax.data.dataset import EnvRecord
from offline_jax.evaluation.d4rl import d4rl_id
from offline_jax.evaluation.environments import action_bounds, find_environment, open_environments
from offline_jax.evaluation.rollouts import episode_returns, roll_out
from offline_jax.evaluation.scores import normalised_score
from tests.helpers import target_arrays, target_reward

DATASET = load_dataset(target_arrays())


def best_action(observations):
    return 50 + 40 * observations[:, :1]


def test_the_datasets_own_environment_gets_its_arguments():
    dataset = dataclasses.replace(DATASET, env=EnvRecord("Target-v0", {"bonus": 2.0, "max_episode_steps": 3}, []))
    with open_environments(find_environment("", dataset), 2) as envs:
        assert_allclose(episode_returns(envs, best_action, 0), [6, 6], atol=1e-6)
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
    assert find_environment("", dataclasses.replace(DATASET, env=record)) is None
    assert reason in capsys.readouterr().err


def test_episodes_end_even_without_a_time_limit():
    endless, limited = (find_environment("EndlessTarget-v0", DATASET, limit) for limit in (0, 7))
    with open_environments(endless, 1) as first, open_environments(limited, 1) as second:
        episodes = roll_out(first + second, lambda rows: np.full((len(rows), 1), 30, np.float32), [0, 1])
    assert [(len(episode.rewards), episode.terminated) for episode in episodes] == [(1000, False), (7, False)]
    for episode in episodes:
        assert_allclose(episode.rewards, target_reward(episode.observations[:-1], episode.actions), atol=1e-6)


def test_d4rl_environments_weigh_capsules_as_cylinders():
    hopper, cheetah = (gymnasium.make(d4rl_id(task)).unwrapped.model for task in ("Hopper", "HalfCheetah"))
    mass = 1000 * np.pi * 0.05**2 * 0.45  # the torso has a radius of 0.05 and a length of 0.4
    across = mass * (3 * 0.05**2 + 0.45**2) / 12
    assert hopper.body_mass[1] == pytest.approx(mass) and hopper.geom_margin[1] == pytest.approx(0.0005)
    assert sorted(hopper.body_inertia[1]) == pytest.approx([mass * 0.05**2 / 2, across, across])
    assert cheetah.body_mass.sum() == pytest.approx(14)
    assert normalised_score(d4rl_id("Hopper"), 3234.3) == pytest.approx(100)
