import chex
import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from scipy import integrate, stats

from offline_jax.algorithms import cql, penalty, rc_cql
from offline_jax.networks.gaussian import SquashedGaussian
from tests.algorithms import reference
from tests.algorithms.reference import ROWS, noise
from tests.helpers import make_learner, small_config, target_arrays

HYPER = rc_cql.Hyper(hidden_sizes=(16, 8), num_actions=4)
OFF = {"reweight": False, "rare_penalty": False, "tighter_bound": "off"}
SIZES = {"cluster_size": np.resize([0.25, 1, 4], ROWS), "state_cluster_size": np.resize([0.01, 0.25, 1, 4], ROWS)}
BATCH = reference.random_batch()._replace(extras=SIZES)
KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def state():
    return jax.jit(rc_cql.init)(KEY, BATCH, HYPER)


def test_chi_square_equals_the_integral_over_squashed_actions():
    mean, std, other_mean, other_std = np.array([[0.3, -0.2], [0.3, 0.45], [0.1, 0.1], [0.4, 0.4]])

    def ratio(action, axis):
        p, q = (
            stats.norm.logpdf(np.arctanh(action), m[axis], s[axis]) for m, s in ((mean, std), (other_mean, other_std))
        )
        return np.exp(2 * p - q) / (1 - action**2)

    expected = np.prod([integrate.quad(ratio, -1, 1, args=(axis,))[0] for axis in (0, 1)]) - 1
    actual = SquashedGaussian(mean, np.log(std)).chi_square(SquashedGaussian(other_mean, np.log(other_std)))
    assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize(("variance", "expected"), [(1, 0), (1.5, 0.75**-0.5 - 1), (2.001, np.inf), (1e6, np.inf)])
def test_chi_square_is_infinite_from_twice_the_variance(variance, expected):
    zeros = np.zeros(2)
    policy = SquashedGaussian(zeros, np.log([1, variance]) / 2)
    assert_allclose(policy.chi_square(SquashedGaussian(zeros, zeros)), expected, atol=1e-6)


def test_row_weights():
    assert_allclose(rc_cql.loss_weights(BATCH, HYPER.replace(reweight_power=0.5))[:3], np.array([12, 6, 3]) / 7, 1e-6)
    hyper = HYPER.replace(rare_penalty_power=0.5, rare_penalty_limit=4.0)
    assert_allclose(rc_cql.penalty_factors(BATCH, hyper)[:4], [4, 2, 1, 0.5], rtol=1e-6)


def test_delta_is_zero_at_the_behaviour_and_capped_far_from_it(state):
    def deltas(state, hyper):
        return rc_cql.row_weights(BATCH, rc_cql.chi_square(state, BATCH.observations, hyper), hyper).delta

    assert_allclose(deltas(state.replace(behaviour=state.cql.actor), HYPER), 0, atol=1e-6)
    far = state.replace(behaviour=reference.shaken(state.behaviour))
    assert_allclose(deltas(far, HYPER.replace(max_delta=0.01)), 0.01)


def test_behaviour_loss(state):
    weights, behaviour = np.linspace(0, 2, ROWS), state.behaviour.params
    expected = -np.mean(
        weights * reference.log_density(*reference.gaussian(behaviour, BATCH.observations), BATCH.actions)
    )
    assert_allclose(
        rc_cql.behaviour_loss(behaviour, rc_cql.log_likelihood, BATCH, weights, HYPER)[0], expected, rtol=1e-5
    )


def test_the_tighter_bound_has_the_gradient_of_a_reward_bonus(state):
    policy = cql.distribution(state.cql.actor.params, BATCH.observations, HYPER)
    candidates = penalty.draw_candidates(KEY, policy, policy, 4)

    @jax.jit
    def gradient(rows, target):
        arguments = state.cql.critics.params, BATCH, rows, target, candidates, 5.0, HYPER
        return ravel_pytree(jax.grad(cql.critic_loss, has_aux=True)(*arguments)[0])[0]

    plain, delta, target = cql.equal_weights(BATCH), np.linspace(0, 1, ROWS, dtype=np.float32), noise(ROWS)
    tighter = gradient(plain._replace(delta=delta), target)
    assert_allclose(tighter, gradient(plain, target + 5 * delta / 2), atol=1e-5)
    assert not np.allclose(tighter, gradient(plain, target), atol=1e-2)


def test_with_every_part_off_it_is_cql():
    off = small_config("rc_cql", **{f"agent__{name}": value for name, value in OFF.items()})
    ours, plain = (make_learner(config, target_arrays()) for config in (off, small_config("cql")))
    ours.advance(20), plain.advance(20)
    chex.assert_trees_all_close(ours.states().cql, plain.states(), rtol=1e-6, atol=1e-7)


def test_each_switch_has_its_own_effect(state):
    switches = [{}, {"reweight": True}, {"rare_penalty": True}, {"tighter_bound": "on"}, {"tighter_bound": "constant"}]
    near = jax.tree.map(lambda leaf: 1.2 * leaf, state.cql.actor.params)  # so delta is below its cap
    state = state.replace(behaviour=state.behaviour.replace(params=near))
    hyper, gradients = HYPER.replace(max_delta=10.0), []
    for switch in switches:
        new, _ = jax.jit(rc_cql.update)(state, BATCH, KEY, hyper.replace(**OFF | switch), 0)
        gradient = ravel_pytree(new.cql.critics.adam.mu)[0]
        assert not any(np.allclose(gradient, other, atol=1e-4) for other in gradients)
        assert new.behaviour.adam.count == (switch == {"tighter_bound": "on"})
        gradients.append(gradient)
