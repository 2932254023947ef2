import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import offline_jax
from offline_jax.algorithms import DISCRETE, common, discrete_bcq, discrete_cql, discrete_rc_cql
from offline_jax.batch import Batch
from tests.algorithms.reference import mlp
from tests.helpers import make_learner, small_config

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
ROWS, TAKEN = np.arange(32), RNG.integers(4, size=32)
BATCH = Batch(
    *(5 * RNG.normal(size=(32, 3)), np.eye(4)[TAKEN], RNG.normal(size=32), 5 * RNG.normal(size=(32, 3))),
    continues=RNG.integers(2, size=32),
    extras={},
)


def state_of(algorithm, **changes):
    """Its target critic differs from its critic."""
    hyper = algorithm.Hyper(hidden_sizes=(8, 8), discount=0.9, **changes)
    state, other = (algorithm.init(jax.random.key(seed), BATCH, hyper) for seed in (0, 1))
    return state.replace(target_critic=other.target_critic), hyper


def squared_error(state, allowed=True):
    best = np.where(allowed, mlp(state.critic.params, BATCH.next_observations), -np.inf).argmax(axis=1)
    target = BATCH.rewards + 0.9 * BATCH.continues * mlp(state.target_critic, BATCH.next_observations)[ROWS, best]
    return np.mean((mlp(state.critic.params, BATCH.observations)[ROWS, TAKEN] - target) ** 2)


def test_bcq_backs_up_the_best_likely_action():
    state, hyper = state_of(discrete_bcq, likelihood_threshold=0.8)
    chances = softmax(mlp(state.behaviour.params, BATCH.next_observations), axis=1)
    expected = squared_error(state, chances / chances.max(axis=1, keepdims=True) >= 0.8)
    _, metrics = jax.jit(discrete_bcq.update)(state, BATCH, KEY, hyper, 0)
    assert metrics["td_error"] == pytest.approx(expected, rel=1e-5) != squared_error(state)
    likelihoods = softmax(mlp(state.behaviour.params, BATCH.observations), axis=1)[ROWS, TAKEN]
    assert metrics["cross_entropy"] == pytest.approx(-np.log(likelihoods).mean(), rel=1e-5)


def test_cqls_terms():
    state, hyper = state_of(discrete_cql)
    _, metrics = jax.jit(discrete_cql.update)(state, BATCH, KEY, hyper, 0)
    q = mlp(state.critic.params, BATCH.observations)
    gap = np.mean(logsumexp(q, axis=1) - q[ROWS, TAKEN])
    assert_allclose([metrics["td_error"], metrics["gap"]], [squared_error(state), gap], rtol=1e-5)


def test_chi_square():
    hyper = discrete_rc_cql.Hyper(hidden_sizes=(8, 8))
    state = discrete_rc_cql.init(KEY, BATCH, hyper)
    policy, data = (softmax(mlp(own.params, BATCH.observations), axis=1) for own in (state.cql.critic, state.behaviour))
    expected = np.sum((policy - data) ** 2 / data, axis=1)
    assert_allclose(discrete_rc_cql.chi_square(state, BATCH.observations, hyper), expected, atol=1e-5)


def maze_arrays(rows=2000):
    """From A, "stop" pays 1 and "go" leads to B, where "stop" pays 4 and "go" pays 0. All but A's "go" terminate."""
    rng = np.random.default_rng(0)
    in_b, goes = rng.integers(2, size=(2, rows)).astype(bool)
    return {
        "observations": in_b * 1.0,
        "actions": np.where(goes, "go", "stop"),
        "rewards": np.where(goes, 0, np.where(in_b, 4, 1)),
        "next_observations": np.ones(rows),
        "terminations": in_b | ~goes,
    }


def test_rc_cql_with_every_part_off_is_cql():
    off = small_config("rc_cql", agent__reweight=False, agent__rare_penalty=False, agent__tighter_bound="off")
    ours, plain = (make_learner(config, maze_arrays()) for config in (off, small_config("cql")))
    ours.advance(20), plain.advance(20)
    chex.assert_trees_all_close(ours.states().cql, plain.states(), rtol=1e-6, atol=1e-7)


def test_cloning_takes_the_commonest_action(tmp_path):
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=1000)
    actions = np.where(states == (rng.random(1000) < 0.7), "go", "stop")
    arrays = {"observations": states, "actions": actions, "rewards": actions == "stop", "terminations": np.ones(1000)}
    policy = offline_jax.train(small_config("bc", steps=300, eval_every=300), arrays, tmp_path).policy()
    assert policy([[0], [1]]).tolist() == ["stop", "go"]


@pytest.mark.parametrize("algorithm", [name for name in DISCRETE if name != "bc"])
def test_finds_the_best_path_and_answers_in_the_users_labels(algorithm, tmp_path):
    config = small_config(algorithm, steps=1500, eval_every=1500, agent__discount=0.5, agent__critic_rate=2e-3)
    config.agent.target_rate = 0.05
    policy = offline_jax.train(config, maze_arrays(), tmp_path).policy()
    assert policy([[0], [1]]).tolist() == ["go", "stop"] and policy([0]) == "go"
    if algorithm == "bcq":
        states = policy.scaling.scale_observations(np.eye(2)[:, 1:])
        q = common.state_values(policy.params["critic"], states, policy.hyper)
        assert_allclose(q / policy.scaling.reward_factor, [[2, 1], [0, 4]], atol=0.05)
