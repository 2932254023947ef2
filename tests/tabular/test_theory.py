"""Each statement of the theory on random finite MDPs, against solutions that share no code with it."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from offline_jax import InputError, tabular

STATES, ACTIONS, DISCOUNT = 4, 3, 0.8
START = np.eye(STATES)[0]


@pytest.fixture(params=range(12))
def rng(request):
    return np.random.default_rng(request.param)


def random_mdp(rng, deterministic=False):
    """The last outcome, which is dropped, is a termination."""
    outcomes = rng.dirichlet(np.ones(STATES + 1), (STATES, ACTIONS))
    outcomes = np.eye(STATES + 1)[outcomes.argmax(axis=-1)] if deterministic else outcomes
    return tabular.MDP(outcomes[..., :-1], rng.normal(size=(STATES, ACTIONS)), DISCOUNT)


def random_policy(rng):
    return rng.dirichlet(np.ones(ACTIONS), STATES)


def random_batch(mdp, rng, rows=10):
    """It starts from every state, so it is coherent."""
    states = np.concatenate([np.arange(STATES), rng.integers(STATES, size=rows - STATES)])
    return tabular.FiniteBatch.sample(mdp, states, rng.integers(ACTIONS, size=rows), rng)


def exact_q(mdp, policy):
    """One linear system over pairs, where the package solves over states."""
    moves = (mdp.transitions[..., None] * policy).reshape(STATES * ACTIONS, -1)
    return np.linalg.solve(np.eye(len(moves)) - DISCOUNT * moves, mdp.rewards.ravel()).reshape(STATES, ACTIONS)


def exact_v(mdp, policy):
    return np.sum(policy * exact_q(mdp, policy), axis=1)


def every_policy(allowed):
    return [np.eye(ACTIONS)[list(choice)] for choice in itertools.product(*map(np.flatnonzero, allowed))]


def best_q(mdp, allowed):
    return np.max([exact_q(mdp, policy) for policy in every_policy(allowed)], axis=0)


def test_the_batchs_mdp_on_paper():
    columns = [0, 0, 0, 1], [1, 1, 1, 0], [3.0, 0, 0, 5], [0, 1, 1, -1]
    batch = tabular.FiniteBatch(*map(np.array, columns), shape=(2, 2))
    mdp = batch.mdp(0.5, initial_q=7)
    assert_allclose(mdp.transitions, [[[0, 0], [1 / 3, 2 / 3]], [[0, 0], [0, 0]]])
    assert_allclose(mdp.rewards, [[7, 1], [5, 7]])
    assert batch.is_coherent
    assert not tabular.FiniteBatch(*(np.array(column[:3]) for column in columns), shape=(2, 2)).is_coherent


def test_a_large_batchs_mdp_is_the_true_one():
    mdp = random_mdp(rng := np.random.default_rng(0))
    assert_allclose(random_batch(mdp, rng, 200_000).mdp(DISCOUNT).transitions, mdp.transitions, atol=0.02)


def test_q_learning_finds_the_optimum_of_the_batchs_mdp(rng):
    batch, initial = random_batch(random_mdp(rng), rng, 16), rng.normal(size=(STATES, ACTIONS))
    expected = best_q(batch.mdp(DISCOUNT, initial), np.ones((STATES, ACTIONS)))
    assert_allclose(tabular.q_learning(batch, DISCOUNT, initial, passes=250), expected, atol=1e-8)
    assert_allclose(batch.mdp(DISCOUNT, initial).optimal_q(), expected, atol=1e-8)


def test_the_extrapolation_error_obeys_its_recurrence(rng):
    mdp, policy = random_mdp(rng), random_policy(rng)
    batch = random_batch(mdp, rng)
    expected = exact_q(mdp, policy) - exact_q(batch.mdp(DISCOUNT, 2.0), policy)
    assert np.abs(expected).max() > 0.1
    assert_allclose(tabular.extrapolation_error(mdp, batch, policy, 2.0), expected, atol=1e-10)
    assert_allclose(tabular.error_by_recurrence(mdp, batch, policy, 2.0), expected, atol=1e-10)


def test_the_total_error_is_the_discounted_sum_of_errors(rng):
    mdp, policy = random_mdp(rng), random_policy(rng)
    batch = random_batch(mdp, rng)
    errors = np.abs(exact_q(mdp, policy) - exact_q(batch.mdp(DISCOUNT), policy))
    expected = (1 - DISCOUNT) * exact_v(mdp.with_rewards(errors), policy)[0]
    assert_allclose(tabular.total_error(mdp, batch, policy, START), expected)


def test_in_a_deterministic_mdp_there_is_no_error_exactly_when_the_policy_stays_in_the_batch(rng):
    mdp = random_mdp(rng, deterministic=True)
    batch = random_batch(mdp, rng)
    for policy in every_policy(np.ones((STATES, ACTIONS))):
        stays, here = True, START
        for _ in range(STATES):
            stays &= not here @ np.sum(policy * ~batch.seen, axis=1)
            here = np.einsum("s,sa,san->n", here, policy, mdp.transitions)
        assert (abs(tabular.total_error(mdp, batch, policy, START)) < 1e-10) == stays


def test_bcql_finds_the_best_constrained_policy_and_is_no_worse_than_the_behaviour(rng):
    mdp = random_mdp(rng, deterministic=True)
    batch = random_batch(mdp, rng)
    q, expected = tabular.bcql(batch, DISCOUNT, initial_q=50.0, passes=280), best_q(mdp, batch.seen)
    assert_allclose(q[batch.seen], expected[batch.seen], atol=1e-8)
    assert_allclose(mdp.optimal_q(batch.seen), expected, atol=1e-8)
    counts = batch.sum_by_pair(1.0)
    behaviour = counts / counts.sum(axis=1, keepdims=True)
    assert (exact_v(mdp, tabular.greedy(q, batch.seen)) >= exact_v(mdp, behaviour) - 1e-8).all()


@pytest.mark.parametrize("similarity", [0.01, 1])
def test_kernel_based_learning_fails_on_two_states_where_bcql_does_not(similarity):
    mdp, batch = tabular.two_state_example(DISCOUNT)
    q = tabular.kernel_values(batch, np.array([[1, similarity], [similarity, 1]]), DISCOUNT, passes=200)
    assert_allclose(q, np.array([[DISCOUNT, 1]] * 2) / (1 - DISCOUNT**2))
    assert_allclose(mdp.values(tabular.greedy(q)), [1, 0], atol=1e-12)
    constrained = tabular.greedy(tabular.bcql(batch, DISCOUNT, passes=200), batch.seen)
    assert_allclose(mdp.values(constrained), np.array([1, DISCOUNT]) / (1 - DISCOUNT**2))


@pytest.mark.parametrize("max_delta", [0, 0.7])
def test_the_conservative_fixed_point_is_where_descent_on_the_loss_ends(rng, max_delta):
    mdp, policy, weight = random_mdp(rng), random_policy(rng), 0.6
    behaviour = 0.5 * random_policy(rng) + 0.5 / ACTIONS
    delta = np.minimum(np.sum((policy - behaviour) ** 2 / behaviour, axis=1), max_delta)[:, None]
    q = np.zeros((STATES, ACTIONS))
    for _ in range(1200):  # on E_b (Q - y)^2 + w (E_pi Q - (1 + delta) E_b Q)
        target = mdp.rewards + DISCOUNT * mdp.transitions @ np.sum(policy * q, axis=1)
        q -= 0.7 * (2 * behaviour * (q - target) + weight * (policy - (1 + delta) * behaviour))
    values = tabular.conservative_values(mdp, policy, behaviour, weight / 2, max_delta)
    assert_allclose(values, np.sum(policy * q, axis=1), atol=1e-8)


def test_the_tighter_bound_lies_between_cqls_and_the_truth(rng):
    mdp, policy, behaviour, alpha = random_mdp(rng), random_policy(rng), random_policy(rng), rng.uniform(0.1, 3)
    loose, tighter, tightest = (tabular.conservative_values(mdp, policy, behaviour, alpha, d) for d in (0, 0.3, np.inf))
    assert (loose < tighter).all() and (tighter <= exact_v(mdp, policy) + 1e-10).all()
    assert_allclose(tightest, exact_v(mdp, policy), atol=1e-8)
    lowered = alpha * np.maximum(tabular.chi_square(policy, behaviour) - 0.3, 0)
    assert_allclose(tighter, exact_v(mdp.with_rewards(mdp.rewards - lowered[:, None]), policy), atol=1e-8)


def test_bad_input():
    mdp, batch = tabular.two_state_example(0.9)
    with pytest.raises(InputError, match="discount"):
        batch.mdp(1.0)
    with pytest.raises(InputError, match="more than 1"):
        tabular.MDP(2 * mdp.transitions, mdp.rewards, 0.9)
    with pytest.raises(InputError, match="probabilities in each row"):
        mdp.values(np.ones((2, 2)))
    with pytest.raises(InputError, match="actions must be whole numbers from 0 to 0"):
        tabular.FiniteBatch(batch.states, batch.actions, batch.rewards, batch.next_states, (2, 1))
    with pytest.raises(InputError, match="every action"):
        tabular.conservative_values(mdp, np.eye(2), np.eye(2), 1.0)
