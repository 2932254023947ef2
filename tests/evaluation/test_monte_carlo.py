import numpy as np
import pytest
from numpy.testing import assert_allclose

import offline_jax
from offline_jax.data.dataset import Episode
from offline_jax.evaluation.monte_carlo import discounted_returns, horizon
from tests.helpers import small_config, target_arrays


def test_returns_on_paper():
    assert [horizon(discount) for discount in (0, 0.5, 0.99, 1)] == [1, 7, 459, 5000]
    assert_allclose(discounted_returns(Episode(None, None, np.array([1.0, 2, 4]), True), 0.5), [3, 4, 4])
    assert_allclose(discounted_returns(Episode(None, None, np.ones(9), False), 0.5), [2 - 2**-8, 2 - 2**-7])


def test_a_sound_critic_meets_the_true_value_in_the_users_units(tmp_path):
    """The best action earns the bonus for ever, though episodes are cut after 5 steps."""
    arrays = target_arrays(4000)
    arrays["rewards"] += 3
    config = small_config("ddpg", env="BonusTarget-v0", steps=1500, eval_every=750, value_episodes=2)
    config.agent.update(discount=0.8, target_rate=0.05)
    metrics = offline_jax.train(config, arrays, tmp_path).metrics
    assert_allclose([metrics["value_estimate"][-1, 0], metrics["monte_carlo_value"][-1, 0]], 3 / 0.2, rtol=0.03)
    assert (np.isfinite(metrics["value_estimate"]) == np.isfinite(metrics["return"])).all()


def test_it_needs_an_environment(tmp_path):
    with pytest.raises(offline_jax.InputError, match="value_episodes needs an environment"):
        offline_jax.train(small_config("cql", value_episodes=1), target_arrays(), tmp_path)
