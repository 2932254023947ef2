import numpy as np
import pytest
from numpy.testing import assert_allclose

from offline_jax.algorithms import balance, cql
from offline_jax.algorithms.balance import Opinions

HYPER = balance.Hyper(value_pull=1.0, agreement_power=2.0, value_spread=0.2)
VARIED, EVEN = np.float32([[0, 10]] * 2), np.float32([[9, 11]] * 2)
ACTIONS, LOGGED = np.zeros((2, 2), np.float32), np.full((2, 2), 0.1, np.float32)
AT_45_DEGREES = np.float32([[[1, 0]] * 2, [[1, 1]] * 2])


@pytest.mark.parametrize(
    ("values", "slopes", "expected"),
    [
        (VARIED, AT_45_DEGREES, 0.5),
        (EVEN, AT_45_DEGREES, 0.5 ** (4.04 / 2)),  # the spread is 1 / sqrt(101), so the power is 0.2^2 x 101
        (EVEN, np.ones((2, 2, 2), np.float32), 1),
        (VARIED, np.float32([[[1, 0]] * 2, [[-1, 1]] * 2]), 0),
        (0 * EVEN, np.zeros((2, 2, 2), np.float32), 0),
    ],
)
def test_trust(values, slopes, expected):
    assert_allclose(balance.trust(Opinions(values, slopes), HYPER), expected, rtol=1e-4)


@pytest.mark.parametrize("reward_scale", [1e-4, 1, 1e5])
@pytest.mark.parametrize("noise", [0.01, 1])
def test_the_pull_is_a_share_of_the_noise_at_any_reward_scale(reward_scale, noise):
    opinions = Opinions(reward_scale * VARIED, reward_scale * AT_45_DEGREES)
    direction = np.array([1, 0.5]) / (1.25 / 2) ** 0.5
    assert_allclose(balance.pull(ACTIONS, noise * LOGGED, opinions, HYPER), [0.5 * 0.1 * noise * direction] * 2, 1e-4)


def test_no_row_gets_more_than_the_usual_pull_and_none_is_pulled_further_out():
    opinions = Opinions(VARIED, np.float32([[[1, 1], [7, 7]]] * 2))
    assert_allclose(balance.pull(ACTIONS, LOGGED, opinions, HYPER), [[0.1 / 5] * 2, [0.1] * 2], rtol=1e-4)
    outside = np.float32([[0.9, -0.9]] * 2)
    pulls = balance.pull(outside, LOGGED, opinions, HYPER, bound=0.8)
    assert (pulls[:, 0] == 0).all() and (pulls[:, 1] > 0).all()


@pytest.mark.parametrize(("penalty_rows", "rows", "expected"), [(0, 1e6, 5), (100, 50, 5), (100, 400, 1.25)])
def test_the_penalty_weight_falls_with_the_rows(penalty_rows, rows, expected):
    hyper = cql.Hyper(penalty_weight=5.0, penalty_rows=penalty_rows, effective_rows=rows)
    assert_allclose(cql.penalty_weight(cql.Trainable.create(np.float32(0)), hyper), expected)
