import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from offline_jax.algorithms import bcq, common, vae
from tests.algorithms import reference
from tests.algorithms.reference import ACTIONS, ROWS, mlp, noise, q

HYPER = bcq.Hyper(hidden_sizes=(16, 8), vae_hidden_sizes=(16, 16), max_perturbation=0.6, num_policy_candidates=7)
BATCH = reference.random_batch()
LATENTS = 2 * ACTIONS


@pytest.fixture(scope="module")
def state():
    return reference.shaken(jax.jit(bcq.init)(jax.random.key(0), BATCH, HYPER))


def candidates(state, actor, observations, noise):
    proposals = np.tanh(mlp(state.vae.params["decoder"], observations, np.clip(noise, -0.5, 0.5)))
    return np.clip(proposals + 0.6 * np.tanh(mlp(actor, observations, proposals)), -1, 1)


@pytest.mark.parametrize("version", ["code", "paper"])
def test_vae_loss(state, version):
    params, epsilon = state.vae.params, noise(ROWS, LATENTS)
    mean, log_std = np.split(mlp(params["encoder"], BATCH.observations, BATCH.actions), 2, axis=1)
    std = np.exp(np.clip(log_std, -4, 15))
    squared = (np.tanh(mlp(params["decoder"], BATCH.observations, mean + std * epsilon)) - BATCH.actions) ** 2
    kl = -0.5 * (1 + np.log(std**2) - mean**2 - std**2)
    expected = {
        "code": squared.mean() + 0.5 * kl.mean(),
        "paper": np.mean(squared.sum(axis=1) + kl.sum(axis=1) / (2 * LATENTS)),
    }
    loss, _ = jax.jit(vae.loss)(params, BATCH, epsilon, HYPER.replace(vae_loss=version))
    assert_allclose(loss, expected[version], rtol=1e-5)


def test_backup(state):
    epsilons, values = noise(5, ROWS, LATENTS), []
    for epsilon in epsilons:
        actions = candidates(state, state.target_actor, BATCH.next_observations, epsilon)
        first, second = (q(critic, BATCH.next_observations, actions) for critic in state.target_critics)
        values.append(0.75 * np.minimum(first, second) + 0.25 * np.maximum(first, second))
    expected = BATCH.rewards + 0.99 * BATCH.continues * np.max(values, axis=0)
    assert_allclose(jax.jit(bcq.backup)(state, BATCH, epsilons, HYPER), expected, atol=1e-5)


def test_critic_loss(state):
    target, critics = noise(ROWS), state.critics.params
    expected = sum(np.mean((q(critic, BATCH.observations, BATCH.actions) - target) ** 2) for critic in critics)
    assert_allclose(jax.jit(common.critic_loss)(critics, BATCH, target, HYPER)[0], expected, rtol=1e-5)


def test_actor_loss(state):
    epsilon = noise(ROWS, LATENTS)
    actions = candidates(state, state.actor.params, BATCH.observations, epsilon)
    expected = -q(state.critics.params[0], BATCH.observations, actions).mean()
    assert_allclose(jax.jit(bcq.actor_loss)(state.actor.params, state, BATCH, epsilon, HYPER)[0], expected, atol=1e-5)


def test_acts_with_the_first_critics_best_candidate(state):
    epsilons = np.broadcast_to(state.policy_noise, (7, ROWS, LATENTS))
    options = np.array([candidates(state, state.actor.params, BATCH.observations, epsilon) for epsilon in epsilons])
    best = np.argmax([q(state.critics.params[0], BATCH.observations, actions) for actions in options], axis=0)
    actions = jax.jit(bcq.act)(bcq.policy_params(state), BATCH.observations, HYPER)
    assert_allclose(actions, options[best, np.arange(ROWS)], atol=1e-5)
