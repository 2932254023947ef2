"""The losses of the baselines, against float64 numpy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from offline_jax.algorithms import bc, ddpg, deterministic, dqn, ensemble, iql, rebrac, td3, td3_bc
from offline_jax.networks.gaussian import standard_normal
from tests.algorithms import reference
from tests.algorithms.reference import ACTIONS, ROWS, mlp, noise, q

BATCH, KEY = reference.random_batch(), jax.random.key(0)
S, A, NEXT = BATCH.observations, BATCH.actions, BATCH.next_observations
CHOSEN = np.tanh(noise(ROWS, ACTIONS))


def start(algorithm, **settings):
    hyper = algorithm.Hyper(hidden_sizes=(16, 8), **settings)
    shapes = jax.eval_shape(algorithm.init, KEY, BATCH, hyper)
    return reference.shaken(jax.tree.map(lambda leaf: np.zeros(leaf.shape), shapes)), hyper


def target(next_values):
    return BATCH.rewards + 0.99 * BATCH.continues * next_values


def smoothed_actions(state):
    smoothing = np.clip(0.6 * np.float64(standard_normal(KEY, A.shape)), -0.5, 0.5)
    return np.clip(np.tanh(mlp(state.target_actor, NEXT)) + smoothing, -1, 1)


def test_bc():
    state, hyper = start(bc)
    expected = np.sum((np.tanh(mlp(state.params, S)) - A) ** 2) / ROWS
    assert_allclose(jax.jit(bc.loss)(state.params, BATCH, hyper)[0], expected, rtol=1e-5)


def test_ddpg_and_the_ensemble():
    state, hyper = start(ensemble, num_critics=3)
    expected = [target(q(critic, NEXT, np.tanh(mlp(state.target_actor, NEXT)))) for critic in state.target_critics]
    assert_allclose(jax.jit(deterministic.separate_targets)(state, BATCH, hyper), expected, atol=1e-5)
    values, inputs = (
        [q(critic, S, CHOSEN) for critic in state.critics.params],
        (CHOSEN, state.critics.params, BATCH, hyper),
    )
    assert_allclose(jax.jit(ensemble.actor_loss)(*inputs), np.std(values, axis=0).mean(), rtol=1e-5)
    assert_allclose(jax.jit(ddpg.actor_loss)(*inputs), -values[0].mean(), rtol=1e-5)


def test_td3_bc():
    state, hyper = start(td3_bc, target_noise=0.6)
    expected = np.min([q(critic, NEXT, smoothed_actions(state)) for critic in state.target_critics], axis=0)
    assert_allclose(jax.jit(td3.next_values)(state, BATCH, KEY, hyper)[0], expected, atol=1e-5)
    values = q(state.critics.params[0], S, CHOSEN)
    expected = np.mean((CHOSEN - A) ** 2) - 2.5 * values.mean() / np.abs(values).mean()
    assert_allclose(jax.jit(td3_bc.actor_loss)(CHOSEN, state.critics.params, BATCH, hyper), expected, rtol=1e-5)
    assert_allclose(jax.grad(td3.relative_value)(np.float32([1, -3])), [0.25, 0.25])  # the scale is held constant


def test_td3s_actor_and_targets_move_on_every_second_update():
    hyper, update = td3_bc.Hyper(hidden_sizes=(8,)), jax.jit(td3_bc.update)
    state = jax.jit(td3_bc.init)(KEY, BATCH, hyper)
    for step in range(4):
        state, _ = update(state, BATCH, KEY, hyper, step)
        assert (state.critics.adam.count, state.actor.adam.count) == (step + 1, (step + 1) // 2)


def test_rebrac():
    state, hyper = start(rebrac, target_noise=0.6, critic_penalty=0.3)
    is_followed = np.arange(ROWS) % 2
    batch = BATCH._replace(extras={"following_actions": CHOSEN, "is_followed": is_followed})
    actions = smoothed_actions(state)
    lowest = np.min([q(critic, NEXT, actions) for critic in state.target_critics], axis=0)
    expected = target(lowest - 0.3 * is_followed * np.sum((actions - CHOSEN) ** 2, axis=1))
    assert_allclose(jax.jit(rebrac.backup)(state, batch, KEY, hyper), expected, atol=1e-4)
    values = np.min([q(critic, S, CHOSEN) for critic in state.critics.params], axis=0)
    expected = 0.05 * np.sum((CHOSEN - A) ** 2) / ROWS - values.mean() / np.abs(values).mean()
    assert_allclose(jax.jit(rebrac.actor_loss)(CHOSEN, state.critics.params, BATCH, hyper), expected, rtol=1e-4)


def test_iql():
    state, hyper = start(iql)
    values = 3 * noise(ROWS)
    advantages = values - mlp(state.state_value.params, S)[:, 0]
    expected = np.mean(np.abs(0.7 - (advantages < 0)) * advantages**2)
    assert_allclose(jax.jit(iql.value_loss)(state.state_value.params, BATCH, values, hyper)[0], expected, rtol=1e-5)
    actor, weights = state.actor.params, np.minimum(np.exp(3 * advantages), 100)
    log_densities = (
        stats.norm.logpdf(A, np.tanh(mlp(actor["mean"], S)), np.exp(actor["log_std"])) + np.log(2 * np.pi) / 2
    )
    assert weights.min() < 1 and weights.max() == 100
    loss, _ = jax.jit(iql.actor_loss)(actor, BATCH, advantages, hyper)
    assert_allclose(loss, -np.mean(weights * log_densities.sum(axis=1)), rtol=1e-4)


def test_step_sizes_decay_and_the_targets_rate_does_not():
    hypers = [iql.Hyper(decay_steps=10, value_rate=1.0).at(step) for step in (0, 5, 20)]
    assert [hyper.value_rate for hyper in hypers] == pytest.approx([1, 0.515, 0.03])
    assert (hypers[-1].actor_rate, hypers[-1].target_rate) == pytest.approx((9e-6, 0.005))


def test_dqn():
    state, hyper = start(dqn, num_levels=5)
    levels = np.linspace(-1, 1, 5)
    now, then = (
        mlp(*inputs).reshape(ROWS, ACTIONS, 5) for inputs in ((state.critic.params, S), (state.target_critic, NEXT))
    )
    wanted = target(then.max(axis=2).mean(axis=1))
    assert_allclose(jax.jit(dqn.backup)(state.target_critic, BATCH, hyper), wanted, atol=1e-5)
    taken = np.take_along_axis(now, np.abs(A[..., None] - levels).argmin(axis=2, keepdims=True), axis=2)[..., 0]
    loss, _ = jax.jit(dqn.critic_loss)(state.critic.params, BATCH, wanted, hyper)
    assert_allclose(loss, np.mean((taken - wanted[:, None]) ** 2), rtol=1e-5)
    assert_allclose(jax.jit(dqn.act)(dqn.policy_params(state), S, hyper), levels[now.argmax(axis=2)])
