import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from offline_jax import InputError, ReplayBuffer, load_dataset
from offline_jax.batch import Transitions
from offline_jax.data.alias import build_alias_table, draw_indices
from offline_jax.data.scaling import Scaling
from tests.helpers import target_arrays

KEY = jax.random.key(0)


def probabilities(table):
    kept = table.thresholds / 2**32
    return (kept + np.bincount(table.aliases, 1 - kept, len(kept))) / len(kept)


@given(st.lists(st.sampled_from([0, 0.1, 1, 1, 2]) | st.floats(1e-6, 1e3), min_size=1, max_size=40).filter(any))
def test_the_alias_table_encodes_the_weights(weights):
    weights = np.float64(weights)
    encoded = probabilities(build_alias_table(weights))
    assert_allclose(encoded, weights / weights.sum(), atol=1e-9)
    assert not encoded[weights == 0].any()


def test_the_alias_table_is_exact_at_ten_million_rows():
    weights = np.random.default_rng(0).uniform(0.1, 2, 10_000_000) ** 2
    assert np.abs(probabilities(build_alias_table(weights)) * weights.sum() / weights - 1).max() < 1e-6


def test_slots_have_no_modulo_bias():
    count = 120_000_000  # a plain modulo would draw the first 94,967,296 rows 3% more often than the rest
    drawn = np.asarray(draw_indices(KEY, count, None, 2_000_000))
    assert stats.binomtest(int((drawn < 2**32 % count).sum()), len(drawn), 2**32 % count / count).pvalue > 0.001


def test_draws_follow_any_weights():
    weights = np.array([1, 0, 5, 0.5, 2, 30, 1, 1, 0, 3])
    buffer = ReplayBuffer.from_dataset(load_dataset(target_arrays(10)), weights)
    counts = np.bincount(buffer.odds.draw(KEY, 0, 200_000), minlength=10)
    assert not counts[weights == 0].any()
    assert stats.chisquare(counts[weights > 0], 200_000 * weights[weights > 0] / weights.sum()).pvalue > 0.001


def test_a_batch_holds_one_rows_scaled_columns():
    dataset = load_dataset(target_arrays(10) | {"terminations": np.arange(10) == 3})
    buffer = ReplayBuffer.from_dataset(dataset, weights=np.arange(10) == 3)
    batch, scaling = buffer.sample(KEY, 1), buffer.scaling
    assert_allclose(batch.observations[0], scaling.scale_observations(dataset.observations[3]))
    assert_allclose(batch.next_observations[0], scaling.scale_observations(dataset.next_observations[3]))
    assert_allclose(scaling.unscale_actions(batch.actions[0]), dataset.actions[3], atol=1e-4)
    assert_allclose([batch.rewards[0], batch.continues[0]], [dataset.rewards[3] * scaling.reward_factor, 0])


def test_a_filling_buffer_draws_only_its_filled_rows():
    buffer = ReplayBuffer.empty(5, Scaling.identity(1, (np.float32([-1]), np.float32([1]))))
    column = np.zeros((3, 1))
    rows = Transitions(column, column, np.array([1, 2, 3]), column, np.zeros(3), {})
    buffer.add(rows)
    assert_array_equal(np.unique(buffer.sample(KEY, 100).rewards), [1, 2, 3])
    with pytest.raises(InputError, match="room for 5"):
        buffer.add(rows)


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1], [1, np.inf, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="eights"):
        ReplayBuffer.from_dataset(load_dataset(target_arrays(3)), weights)
