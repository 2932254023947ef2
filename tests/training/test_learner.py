import re
import threading

import chex
import jax
import numpy as np
import pytest

import offline_jax
from offline_jax import backend
from offline_jax.config import RunSettings
from offline_jax.data.replay_buffer import Odds
from offline_jax.data.samplers import Sampler, SamplerSettings
from offline_jax.training import checkpoints, loop, recorder
from offline_jax.training.learner import Learner
from offline_jax.training.schedule import next_row_end
from tests.helpers import ACCELERATOR, assert_same_run, make_learner, small_config, target_arrays


def states_after(config, *blocks):
    learner = make_learner(config, target_arrays())
    for length in blocks:
        learner.advance(length)
    return learner.states()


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
    columns = [*learner.buffer.columns[:5], learner.buffer.lookahead.rows_ahead]
    assert sum(array.nbytes for array in held) == copies * sum(column.nbytes for column in columns)


def test_device_memory_stays_flat():
    learner, sizes = make_learner(small_config("cql", num_seeds=2), target_arrays()), []
    for _ in range(4):
        learner.advance(50)
        learner.snapshot()
        sizes.append(sum(array.nbytes for array in jax.live_arrays()))
    assert sizes[-1] <= sizes[0]


def test_a_batchs_rows_depend_on_the_seed_and_step_alone():
    odds = Odds(np.int32(1000), None, None)
    rows = loop.draw_rows(odds, np.uint32([3, 4]), np.arange(5), 8)
    assert (rows[1, 3:] == loop.draw_rows(odds, np.uint32([4]), np.arange(3, 5), 8)[0]).all()
    assert len(np.unique(rows.reshape(10, -1), axis=0)) == 10


def test_the_concurrent_sampler_shows_one_more_row_to_each_update():
    dataset = offline_jax.load_dataset(target_arrays(1020))
    odds = Sampler(dataset, SamplerSettings("concurrent")).fill_buffer().odds
    rows = loop.draw_rows(odds, np.uint32([0]), np.int32([0, 7, 20, 2**31 - 1]), 20_000)[0]
    assert rows.max(axis=1).tolist() == [999, 1006, 1019, 1019]


def test_nothing_crosses_to_or_from_the_host_inside_a_block(monkeypatch):
    monkeypatch.setattr(backend, "style", lambda: ACCELERATOR)
    learner = make_learner(small_config("cql", seed=5, num_seeds=3, log_every=20), target_arrays())
    program, block = learner._program(20), learner._block(0, 20)
    on_device = learner._place(block, loop.SHARED)
    with jax.transfer_guard("disallow"):
        carry = jax.block_until_ready(program(learner._carries[0], learner._owns[0], learner._shared, on_device))
        with pytest.raises(jax.errors.JaxRuntimeError, match="Disallowed"):  # so the guard works on a CPU
            program(carry, learner._owns[0], learner._shared, block)
    assert not re.search("callback|infeed|outfeed|is_host_transfer", program.as_text())


def test_training_runs_ahead_of_an_evaluation_and_ends_the_same(monkeypatch, tmp_path):
    monkeypatch.setattr(backend, "style", lambda: ACCELERATOR)
    config = small_config("cql", env="Target-v0", steps=30, log_every=5)
    offline_jax.train(config, target_arrays(), tmp_path / "in turn", callback=lambda log: False)

    ran_ahead, advance, roll_out = threading.Event(), Learner.advance, recorder.episode_returns

    def advance_and_tell(learner, length):
        advance(learner, length)
        if learner.step == 20:
            ran_ahead.set()

    def wait_and_roll_out(*args):
        assert ran_ahead.wait(60)
        return roll_out(*args)

    monkeypatch.setattr(Learner, "advance", advance_and_tell)
    monkeypatch.setattr(recorder, "episode_returns", wait_and_roll_out)
    offline_jax.train(config, target_arrays(), tmp_path / "ahead")
    assert_same_run(tmp_path / "ahead", tmp_path / "in turn")
    earlier = [
        checkpoints._load(checkpoints.saved(run / "checkpoints/group_0")[0])[0] for run in tmp_path.glob("[ai]*")
    ]
    chex.assert_trees_all_equal(*earlier)


def test_row_ends():
    run, ends = RunSettings(steps=23, eval_every=10, log_every=4), [0]
    while ends[-1] < run.steps:
        ends.append(next_row_end(ends[-1], run, warm_start_steps=3))
    assert ends == [0, 3, 4, 8, 10, 14, 18, 20, 23]
