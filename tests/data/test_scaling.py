import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from offline_jax import ReplayBuffer, load_dataset
from offline_jax.data.scaling import Scaling
from tests.helpers import target_arrays


def test_observations_are_standardised_and_actions_fill_the_box():
    arrays = target_arrays(40_000)
    scaling = Scaling.fit(load_dataset(arrays))
    observations, actions = scaling.scale_observations(arrays["observations"]), scaling.scale_actions(arrays["actions"])
    assert_allclose([observations.mean(axis=0), observations.std(axis=0)], [[0, 0], [1, 1]], atol=1e-5)
    assert_allclose([actions.min(), actions.max()], [-1, 1], atol=1e-6)


def test_declared_bounds_clip_and_open_ones_come_from_the_data():
    dataset = load_dataset(target_arrays(3) | {"actions": [-5.0, 1.0, 4.0]}, action_bounds=(0, np.inf))
    assert_array_equal(Scaling.fit(dataset).scale_actions(dataset.actions)[:, 0], [-1, -0.5, 1])
    assert dataset.share_outside(dataset.action_bounds) == 1 / 3


def test_constant_columns_become_zero():
    constants = {"observations": np.full((1000, 2), 0.1), "actions": np.full(1000, 7.0), "rewards": np.zeros(1000)}
    buffer = ReplayBuffer.from_dataset(load_dataset(target_arrays() | constants))
    assert not any(column.any() for column in buffer.scaling.scale(buffer.columns)[:4])
    assert buffer.scaling.unscale_actions(np.array([0.9])) == 7


@pytest.mark.parametrize(
    ("rewards", "factor"),
    [
        (np.repeat([1.0, 5.0], [900, 100]), 1),  # like MuJoCo's
        (np.repeat([-2e5, 0], 500), 2.5e-5),
        (np.repeat([0, 1000.0], [999, 1]), 5 / 1000**0.5),  # too rare for the percentile
    ],
)
def test_reward_factor(rewards, factor):
    assert_allclose(Scaling.fit(load_dataset(target_arrays() | {"rewards": rewards})).reward_factor, factor, rtol=1e-6)


def test_weights_decide_the_scale_up_to_a_largest_zoom():
    drawn, ignored = [[-1, 0, 5], [1, 2e-6, 5]], [[-10, -10, -5], [10, 10, 15]]
    arrays = {"observations": np.array(drawn + ignored), "actions": np.arange(4.0), "rewards": [2, 2, 100, 100]}
    dataset = load_dataset(arrays | {"terminations": np.ones(4)})
    scaling = Scaling.fit(dataset, weights=np.array([0.5, 0.5, 0, 0]))
    assert_allclose(scaling.observation_mean, [0, 1e-6, 5], atol=1e-9)
    assert_allclose(scaling.observation_factor, [1, 30 / 50**0.5, 1 / 50**0.5], rtol=1e-5)
    assert scaling.reward_factor == 2.5
