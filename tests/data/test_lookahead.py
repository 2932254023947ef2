import numpy as np
import pytest
from numpy.testing import assert_allclose

import offline_jax
from offline_jax.data.lookahead import to_batch
from offline_jax.data.samplers import Sampler, SamplerSettings
from offline_jax.data.scaling import Scaling
from tests.helpers import small_config, target_arrays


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


def test_shuffled_rows_are_refused(tmp_path):
    order = np.random.default_rng(0).permutation(1000)
    shuffled = {name: column[order] for name, column in target_arrays().items()}
    with pytest.raises(offline_jax.InputError, match="Set n_step=1"):
        offline_jax.train(small_config("cql", n_step=2), shuffled, tmp_path)
