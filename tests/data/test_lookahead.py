import numpy as np
from numpy.testing import assert_allclose

import offline_jax
from offline_jax.data.lookahead import to_batch
from offline_jax.data.samplers import Sampler, SamplerSettings
from offline_jax.data.scaling import Scaling


def test_three_steps_stop_at_a_termination_a_time_limit_and_a_gap():
    """Rows 0 to 3 end in a termination, and 4 and 5 at a time limit. Row 7 does not start where row 6 ended."""
    rows = np.arange(9.0)
    arrays = {
        "observations": rows[:, None],
        "actions": rows[:, None] / 10,
        "rewards": rows + 1,
        "next_observations": np.where(rows == 6, 70, rows + 1)[:, None],
        "terminations": rows == 3,
        "truncations": rows == 5,
    }
    scaling = Scaling.identity(1, (np.float32([-1]), np.float32([1])))
    buffer = Sampler(offline_jax.load_dataset(arrays), SamplerSettings()).fill_buffer(scaling, ["following_actions"], 3)
    batch = to_batch(buffer.take(np.arange(9)), scaling, discount=0.5)
    assert_allclose(batch.rewards, [1 + 1 + 0.75, 2 + 1.5 + 1, 3 + 2, 4, 5 + 3, 6, 7, 8 + 4.5, 9])
    assert_allclose(batch.continues, [0.25, 0, 0, 0, 0.5, 1, 1, 0.5, 1])
    assert_allclose(batch.next_observations[:, 0], [3, 4, 4, 4, 6, 6, 70, 9, 9])
    assert batch.extras["is_followed"].tolist() == [True] + [False] * 8
    assert_allclose(batch.extras["following_actions"][0], [0.3], rtol=1e-6)


def three_step_batch(states, terminal):
    """Each state leads to the next whole number, and pays its own."""
    arrays = {"observations": states, "actions": states / 10, "rewards": states, "next_observations": states + 1}
    dataset = offline_jax.load_dataset(arrays | {"terminations": states == terminal})
    scaling = Scaling.identity(1, (np.float32([-1]), np.float32([1])))
    buffer = Sampler(dataset, SamplerSettings()).fill_buffer(scaling, ["following_actions"], 3)
    return to_batch(buffer.take(np.arange(len(states))), scaling, discount=0.5)


def test_shuffled_rows_are_linked_up_again():
    batch = three_step_batch(np.array([3.0, 1.0, 5.0, 2.0, 4.0, 8.0]), terminal=5)
    assert_allclose(batch.rewards, [3 + 2 + 1.25, 1 + 1 + 0.75, 5, 2 + 1.5 + 1, 4 + 2.5, 8])
    assert_allclose(batch.continues, [0, 0.25, 0, 0.25, 0, 1])
    assert_allclose(batch.next_observations[:, 0], [6, 4, 6, 5, 6, 9])
    assert_allclose(batch.extras["following_actions"][[1, 3], 0], [0.4, 0.5], rtol=1e-6)


def test_shuffled_rows_are_not_linked_to_a_state_that_several_rows_start_from():
    batch = three_step_batch(np.array([3.0, 1.0, 3.0, 2.0]), terminal=9)
    assert_allclose(batch.rewards, [3, 1 + 1, 3, 2])
