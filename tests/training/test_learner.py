import chex
import jax
import numpy as np
import pytest

import offline_jax
from offline_jax import backend
from offline_jax.algorithms import ALGORITHMS
from offline_jax.config import RunSettings
from offline_jax.training import loop
from offline_jax.training.schedule import next_row_end
from tests.helpers import make_learner, small_config, target_arrays

ACCELERATOR = backend.Style(vmaps_members=True, traces_length=False, keeps_rows=True)


def states_after(config, *blocks):
    learner = make_learner(config, target_arrays())
    for length in blocks:
        learner.advance(length)
    return learner.states()


def member(states, index):
    return jax.tree.map(lambda leaf: leaf[index], states)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_vmapped_member_follows_the_single_run_of_its_seed(algorithm, monkeypatch):
    alone = [states_after(small_config(algorithm, seed=seed), 20) for seed in (5, 7)]
    monkeypatch.setattr(backend, "style", lambda: ACCELERATOR)
    together = states_after(small_config(algorithm, seed=5, num_seeds=3), 20)
    chex.assert_trees_all_close(member(together, 0), member(alone[0], 0), rtol=1e-4, atol=1e-4)
    chex.assert_trees_all_close(member(together, 2), member(alone[1], 0), rtol=1e-4, atol=1e-4)
    with pytest.raises(AssertionError):
        chex.assert_trees_all_close(member(together, 0), member(together, 1), atol=1e-2)


def test_rows_on_the_device_are_drawn_by_the_same_weights(monkeypatch, tmp_path):
    arrays = target_arrays() | {"actions": np.arange(1000) % 3}
    config = small_config("rc_cql", sampler__name="return")
    expected = offline_jax.train(config, arrays, tmp_path / "host").metrics
    monkeypatch.setattr(backend, "style", lambda: ACCELERATOR)
    chex.assert_trees_all_close(offline_jax.train(config, arrays, tmp_path / "device").metrics, expected, rtol=1e-4)


def test_the_blocks_do_not_change_the_result():
    chex.assert_trees_all_equal(states_after(small_config("cql"), 1, 7, 52), states_after(small_config("cql"), 60))


def test_members_too_many_for_the_memory_run_in_waves(monkeypatch):
    monkeypatch.setattr(backend, "style", lambda: ACCELERATOR)
    config = small_config("cql", seed=5, num_seeds=3, log_every=20)
    whole = make_learner(config, target_arrays())
    whole.advance(20)
    needed = whole._program(20).memory_analysis().temp_size_in_bytes
    monkeypatch.setattr(backend, "device_memory", lambda: 2.5 * needed)  # temporaries may take 0.3 of it
    split = make_learner(config, target_arrays())
    split.advance(20)
    assert (whole._waves.tolist(), split._waves.tolist()) == ([[0, 1, 2]], [[0, 1], [2, 2]])
    chex.assert_trees_all_close(split.states(), whole.states(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("style", "copies"), [(backend.style(), 0), (ACCELERATOR, 1)])
def test_64_members_share_the_data(style, copies, monkeypatch):
    monkeypatch.setattr(backend, "style", lambda: style)
    learner = make_learner(small_config("cql", num_seeds=64), target_arrays(4321))
    held = [array for array in jax.live_arrays() if 4321 in array.shape]
    assert sum(array.nbytes for array in held) == copies * sum(column.nbytes for column in learner.buffer.columns[:5])


def test_device_memory_stays_flat():
    learner, sizes = make_learner(small_config("cql", num_seeds=2), target_arrays()), []
    for _ in range(4):
        learner.advance(50)
        learner.snapshot()
        sizes.append(sum(array.nbytes for array in jax.live_arrays()))
    assert sizes[-1] <= sizes[0]


def test_a_batchs_keys_depend_on_the_seed_and_step_alone():
    keys = jax.random.key_data(loop.batch_keys(np.uint32([3, 4]), np.arange(5)))
    assert (keys[1, 3:] == jax.random.key_data(loop.batch_keys(np.uint32([4]), np.arange(3, 5)))[0]).all()
    assert len(np.unique(keys.reshape(10, -1), axis=0)) == 10


def test_row_ends():
    run, ends = RunSettings(steps=23, eval_every=10, log_every=4), [0]
    while ends[-1] < run.steps:
        ends.append(next_row_end(ends[-1], run, warm_start_steps=3))
    assert ends == [0, 3, 4, 8, 10, 14, 18, 20, 23]
