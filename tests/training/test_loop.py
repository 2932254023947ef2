import chex
import jax
import pytest

from offline_jax import backend
from offline_jax.algorithms import ALGORITHMS
from offline_jax.training.loop import Learner
from offline_jax.training.schedule import stretches
from tests.helpers import make_learner, small_config, target_arrays


def state_after(learner, *blocks):
    for length in blocks:
        learner.advance(length)
    return jax.device_get(learner.state)


def member(state, index):
    return jax.tree.map(lambda leaf: leaf[index], state)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_member_follows_the_single_run_of_its_seed(algorithm):
    together = state_after(make_learner(small_config(algorithm, seed=5, num_seeds=3), target_arrays()), 20)
    for index in (0, 2):
        alone = state_after(make_learner(small_config(algorithm, seed=5 + index), target_arrays()), 20)
        chex.assert_trees_all_close(member(together, index), member(alone, 0), rtol=1e-4, atol=1e-4)
    with pytest.raises(AssertionError):
        chex.assert_trees_all_close(member(together, 0), member(together, 1), atol=1e-2)


def test_members_may_differ_in_traced_settings():
    alone = make_learner(small_config("cql", agent__penalty_weight=0.5), target_arrays())
    hypers = [alone.algorithm.Hyper(hidden_sizes=(32, 32), penalty_weight=weight) for weight in (20.0, 0.5)]
    together = Learner(alone.algorithm, hypers, [0, 0], alone.buffer, 64)
    metrics, expected = together.advance(20), alone.advance(20)
    assert metrics["weight"].tolist() == [20, 0.5]
    chex.assert_trees_all_close(member(metrics, 1), member(expected, 0), rtol=1e-4)


def test_neither_the_blocks_nor_the_rows_home_changes_the_result(monkeypatch):
    expected = state_after(make_learner(small_config("cql"), target_arrays()), 20)
    monkeypatch.setattr(backend, "fits_on_device", lambda _: False)
    streamed = state_after(make_learner(small_config("cql"), target_arrays()), 5, 5, 5, 5)
    chex.assert_trees_all_equal(streamed, expected)


def test_stretches():
    assert stretches(steps=23, eval_every=10, log_every=4, warm_start_steps=3) == [
        ([3], False, True),
        ([4, 3], True, False),
        ([4, 3, 3], True, False),
        ([3], True, False),
    ]
