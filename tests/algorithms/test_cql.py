import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from offline_jax import backend
from offline_jax.algorithms import cql, penalty
from tests.algorithms import reference
from tests.algorithms.reference import ACTIONS, ROWS, noise, q

HYPER = cql.Hyper(hidden_sizes=(16, 8), num_actions=4)
BATCH = reference.random_batch()
WEIGHTS = cql.RowWeights(*np.float32(np.random.default_rng(0).uniform(0.2, 2, (3, ROWS))))
KEY = jax.random.key(0)
update = jax.jit(cql.update)


@pytest.fixture(scope="module")
def fresh():
    return jax.jit(cql.init)(KEY, BATCH, HYPER)


@pytest.fixture(scope="module")
def state(fresh):
    return reference.shaken(fresh)


@pytest.fixture(scope="module")
def candidates(state):
    policies = (cql.distribution(state.actor.params, s, HYPER) for s in (BATCH.observations, BATCH.next_observations))
    return jax.device_get(penalty.draw_candidates(KEY, *policies, 4))


def test_candidates_carry_the_density_that_drew_them(state, candidates):
    uniform, here, there = np.split(candidates.actions.swapaxes(0, 1), 3)
    expected = [
        np.full((4, ROWS), -ACTIONS * np.log(2)),
        reference.log_density(*reference.gaussian(state.actor.params, BATCH.observations), here),
        reference.log_density(*reference.gaussian(state.actor.params, BATCH.next_observations), there),
    ]
    invertible = (np.abs(candidates.actions) < 0.999).all(axis=-1).T  # arctanh loses its digits beyond
    assert invertible.mean() > 0.7
    assert_allclose(candidates.log_densities.T[invertible], np.concatenate(expected)[invertible], atol=2e-3)
    assert uniform.min() < -0.9 and uniform.max() > 0.9


@pytest.mark.parametrize(("count", "entropy"), [(1, False), (1, True), (10, False)])
def test_backup(state, count, entropy):
    epsilons = 0.5 * noise(count, ROWS, ACTIONS)
    samples = [reference.sample(state.actor.params, BATCH.next_observations, epsilon) for epsilon in epsilons]
    temperature = entropy * np.exp(state.log_temperature.params)
    best = [
        np.max([q(critic, BATCH.next_observations, a) - temperature * log_pi for a, log_pi in samples], axis=0)
        for critic in state.target_critics
    ]
    next_policy = cql.distribution(state.actor.params, BATCH.next_observations, HYPER)
    target = jax.jit(cql.backup)(state, BATCH, next_policy, epsilons, HYPER.replace(backup_entropy=entropy))
    assert_allclose(target, BATCH.rewards + 0.99 * BATCH.continues * np.minimum(*best), atol=1e-4)


def reference_critic_loss(critics, target, candidates, weight):
    total = 0
    for critic in critics:
        data = q(critic, BATCH.observations, BATCH.actions)
        scores = np.stack([q(critic, BATCH.observations, a) for a in candidates.actions.swapaxes(0, 1)], axis=1)
        gap = logsumexp(scores - candidates.log_densities, axis=1) - (1 + WEIGHTS.delta) * data
        total += np.mean(WEIGHTS.loss * ((data - target) ** 2 + weight * WEIGHTS.penalty * gap))
    return total


@pytest.mark.parametrize(
    ("changes", "weight"), [({"gradient": "exact"}, 3), ({"gradient": "sampled"}, 3), ({"num_actions": 0}, 0)]
)
def test_critic_loss(state, candidates, changes, weight):
    critics, target = state.critics.params, noise(ROWS)
    rows = WEIGHTS if weight else WEIGHTS._replace(delta=np.zeros(ROWS))
    loss, _ = jax.jit(cql.critic_loss)(critics, BATCH, rows, target, candidates, 3.0, HYPER.replace(**changes))
    assert_allclose(loss, reference_critic_loss(critics, target, candidates, weight), rtol=1e-5)


def critic_gradient(state, candidates, hyper):
    gradient, _ = jax.grad(cql.critic_loss, has_aux=True)(
        state.critics.params, BATCH, WEIGHTS, noise(ROWS), candidates, 3.0, hyper
    )
    return ravel_pytree(gradient)[0]


def test_exact_gradient_matches_finite_differences(state, candidates):
    gradient = jax.jit(critic_gradient)(state, candidates, HYPER.replace(gradient="exact"))
    leaves, structure = jax.tree.flatten(state.critics.params)
    for seed in range(3):
        direction = [np.float64(noise(*leaf.shape, seed=seed + 10 * n)) for n, leaf in enumerate(leaves)]
        ahead, behind = (
            reference_critic_loss(
                structure.unflatten([leaf + step * way for leaf, way in zip(leaves, direction, strict=True)]),
                noise(ROWS),
                candidates,
                3,
            )
            for step in (1e-7, -1e-7)
        )
        assert_allclose(gradient @ ravel_pytree(direction)[0], (ahead - behind) / 2e-7, rtol=1e-3)


@pytest.mark.parametrize("draws", [1, 2, 5])
def test_sampled_gradients_mean_is_the_exact_gradient(state, candidates, draws):
    def sampled(offset):
        shifted = candidates._replace(offsets=jnp.full(ROWS, offset))
        return critic_gradient(state, shifted, HYPER.replace(gradient_draws=draws))

    # The offsets are the only randomness, so a fine grid of them gives the mean.
    gradients = jax.jit(jax.vmap(sampled))((np.arange(2000) + 0.5) / 2000)
    exact = jax.jit(critic_gradient)(state, candidates, HYPER.replace(gradient="exact"))
    assert np.linalg.norm(gradients.mean(axis=0) - exact) < 1e-3 * np.linalg.norm(exact)
    assert np.linalg.norm(gradients[0] - exact) > 1e-2 * np.linalg.norm(exact)


@pytest.mark.parametrize(("step", "cloning"), [(4, True), (5, False)])
def test_actor_loss_during_and_after_the_warm_start(state, step, cloning):
    actor, epsilon = state.actor.params, 0.5 * noise(ROWS, ACTIONS)
    actions, log_pi = reference.sample(actor, BATCH.observations, epsilon)
    value = np.minimum(*(q(critic, BATCH.observations, actions) for critic in state.critics.params))
    likelihood = reference.log_density(*reference.gaussian(actor, BATCH.observations), BATCH.actions)
    expected = np.mean(
        WEIGHTS.loss
        * (
            np.exp(state.log_temperature.params) * log_pi
            - (likelihood if cloning else value + 0.3 * WEIGHTS.penalty * likelihood)
        )
    )
    loss, entropy = jax.jit(cql.actor_loss)(
        actor, state, BATCH, WEIGHTS, epsilon, step, HYPER.replace(warm_start_steps=5, cloning_weight=0.3)
    )
    assert_allclose([loss, entropy], [expected, -np.mean(WEIGHTS.loss * log_pi)], rtol=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_duals_move_towards_their_constraints(fresh, sign):
    hyper = HYPER.replace(lagrange=True, gap_threshold=-100.0 * sign, entropy_per_dimension=10.0 * sign)
    new, _ = update(fresh, BATCH, KEY, hyper, 0)
    # Adam's first step has the size of the rate.
    assert_allclose([new.log_multiplier.params, new.log_temperature.params], sign * 3e-4, rtol=1e-3)


def test_targets_take_a_polyak_step(fresh):
    new, _ = update(fresh, BATCH, KEY, HYPER.replace(target_rate=0.25, critic_rate=0.1), 0)
    old, online, target = (ravel_pytree(p)[0] for p in (fresh.target_critics, new.critics.params, new.target_critics))
    assert_allclose(target, 0.75 * old + 0.25 * online, atol=1e-6)
    assert new.log_multiplier.params == 0


def test_cutting_the_batch_into_pieces_changes_nothing(fresh, monkeypatch):
    results = []
    for count in (1, 3):
        monkeypatch.setattr(backend, "num_pieces", lambda *_, count=count: count)
        new, metrics = jax.jit(lambda: cql.update(fresh, BATCH, KEY, HYPER, 0))()
        results.append(ravel_pytree((new.critics.adam.mu, metrics))[0])
    assert_allclose(*results, rtol=1e-4, atol=1e-6)
