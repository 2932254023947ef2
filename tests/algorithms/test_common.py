"""The settings that every algorithm has."""

import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from offline_jax import train
from offline_jax.algorithms import bc, common, iql
from offline_jax.algorithms.common import Trainable
from tests.algorithms import reference
from tests.helpers import make_learner, small_config, target_arrays


def test_weight_decay_shrinks_matrices_alone_and_clipping_bounds_the_gradient():
    params = {"kernel": np.full((1, 1), 2, np.float32), "bias": np.full(1, 2, np.float32)}
    gradients = {"kernel": np.float32([[30]]), "bias": np.float32([-40])}
    hyper = common.Hyper(weight_decay=0.25, max_gradient_norm=5.0)
    stepped = common.regularised(Trainable.create(params), hyper).step(gradients, rate=0.1)
    # Adam's first direction is the gradient's sign, and its first moment a tenth of the gradient.
    assert_allclose([stepped.params["kernel"].item(), stepped.params["bias"].item()], [1.85, 2.1], rtol=1e-5)
    assert_allclose([stepped.adam.mu["kernel"].item(), stepped.adam.mu["bias"].item()], [0.3, -0.4], rtol=1e-5)


def test_step_sizes_slow_down():
    hyper = bc.Hyper(actor_rate=1.0, slowdown_steps=10).at(np.int32(30))
    assert hyper.actor_rate == pytest.approx(0.5) and hyper.target_rate == 0.005


def test_the_actor_and_the_critics_have_their_own_shapes():
    hyper = iql.Hyper(actor_hidden_sizes=(5,), critic_hidden_sizes=(7, 6), critic_layer_norm=True, critic_scale=10.0)
    batch = reference.random_batch()
    state = jax.jit(iql.init)(jax.random.key(0), batch, hyper)
    actor, critic = state.actor.params["mean"], state.critics.params[0]
    assert sorted(actor) == ["Dense_0", "Dense_1"] and actor["Dense_0"]["bias"].shape == (5,)
    assert critic["LayerNorm_1"]["scale"].shape == state.state_value.params["LayerNorm_1"]["scale"].shape == (6,)
    q = common.q_value(critic, batch.observations, batch.actions, hyper)
    assert_allclose(q, 10 * reference.q(critic, batch.observations, batch.actions), rtol=1e-3, atol=1e-4)


def test_the_policy_is_a_running_average_of_the_actor():
    learner, actors = make_learner(small_config("bc", agent__average_share=1.0), target_arrays()), []
    for _ in range(4):
        learner.advance(1)
        actors.append(learner.states().params)
    mean = jax.tree.map(lambda *leaves: np.mean(leaves, axis=0)[0], *actors)
    chex.assert_trees_all_close(learner.policy_params()[0]["actor"], mean, atol=1e-6)


def test_targets_are_clipped_to_the_possible_values():
    batch = reference.random_batch()._replace(rewards=np.float32([1, 1, 1]), continues=np.ones(3))
    hyper = common.Hyper(discount=0.5, value_range="clip", lowest_reward=-1.0, highest_reward=2.0)
    assert_allclose(common.bellman_target(batch, np.float32([-100, 2, 100]), hyper), [-2, 2, 4])


def test_values_that_sink_are_reported_and_clipping_prevents_them(tmp_path, capsys):
    """All actions lie on a bound that this policy cannot reach, so a heavy penalty lowers Q without end."""
    arrays = target_arrays() | {"actions": np.resize([0.0, 100.0], (1000, 1))}
    config = small_config("cql", preset="paper", steps=200, eval_every=200, log_every=100, scaling__rewards=True)
    config.agent.update(penalty_weight=200.0, critic_rate=0.02, target_rate=0.5, discount=0.9, num_actions=1)
    config.sweep = (("agent.value_range", ("report", "clip")),)
    result = train(config, arrays, tmp_path)
    reported, clipped = result.summary["members"]
    assert reported["diverged_at"] and not clipped["diverged_at"]
    printed = capsys.readouterr().err
    assert "its Q values left the range that the rewards allow" in printed
    assert "Member 1 ends with Q near the lowest value" in printed
    assert result.metrics["target"][:, 1].min() >= 1.001 * arrays["rewards"].min() / (1 - 0.9)
