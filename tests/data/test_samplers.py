import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from offline_jax import InputError, ReplayBuffer, load_dataset, sampling_weights
from offline_jax.data import links, quality, values
from offline_jax.data.clusters import Clusters


def blobs(sizes, centres):
    """Tight clusters of one-step episodes, at the given (observation, action)."""
    points = np.repeat(centres, sizes, axis=0) + np.random.default_rng(0).normal(0, 0.01, (sum(sizes), 2))
    columns = {"observations": points[:, 0], "actions": points[:, 1], "rewards": points[:, 0]}
    return load_dataset(columns | {"terminations": np.ones(len(points))})


def runners(good_share, steps=60, episodes=300):
    """Episodes that start alike. Good ones speed up and the rest dawdle; the reward is the speed."""
    rng = np.random.default_rng(0)
    is_good = rng.permutation(episodes) < good_share * episodes
    speeds = is_good[:, None] * np.minimum(np.arange(steps + 1) / 8, 1) + rng.normal(0, 0.05, (episodes, steps + 1))
    states = np.stack([speeds, rng.normal(size=speeds.shape)], axis=-1)
    arrays = {
        "observations": states[:, :-1].reshape(-1, 2),
        "actions": rng.uniform(-1, 1, episodes * steps),
        "rewards": speeds[:, 1:].ravel(),
        "next_observations": states[:, 1:].reshape(-1, 2),
        "truncations": np.arange(episodes * steps) % steps == steps - 1,
    }
    return arrays, np.repeat(is_good, steps)


def shuffled(arrays, is_good):
    order = np.random.default_rng(1).permutation(len(is_good))
    return {name: column[order] for name, column in arrays.items() if name != "truncations"}, is_good[order]


def paid_at_the_end(arrays, is_good):
    return arrays | {
        "rewards": np.repeat(arrays["rewards"].reshape(-1, 60).sum(axis=1), 60) * arrays["truncations"]
    }, is_good


@pytest.mark.parametrize(
    ("options", "masses"),
    [
        ({}, [1, 1, 1]),
        ({"power": 0.5}, [4, 2, 1]),
        ({"effective_beta": 0.999}, [3200 / 0.9593, 800 / 0.5509, 200 / 0.1814]),
    ],
)
def test_cluster_weights(options, masses):
    weights = sampling_weights(blobs([3200, 800, 200], [[0, 0], [1, 0], [0, 1]]), "cluster", num_clusters=3, **options)
    assert_allclose(np.add.reduceat(weights, [0, 3200, 4000]), np.divide(masses, sum(masses)), rtol=1e-3)


@pytest.mark.parametrize(
    ("rewards", "masses"),
    [
        ([0, 1, 0], [16, 16, 1]),  # the second passes the mean by 17^0.5 / 2 standard deviations: lifted in full
        ([1, 0, 0], [16, 4, 1]),
        ([3, 3, 3], [16, 4, 1]),
        ([0, 1, 1], [16, 4 * 4 ** (3.2**0.5 - 1), 16 ** (3.2**0.5 - 1)]),  # by (16 / 5)^0.5
    ],
)
def test_only_rewarding_clusters_are_lifted(rewards, masses):
    dataset = blobs([3200, 800, 200], [[0, 0], [1, 0], [0, 1]])
    dataset.rewards[:] = np.repeat(rewards, [3200, 800, 200])
    weights = sampling_weights(dataset, "cluster", num_clusters=3, lift="rewarding")
    assert_allclose(np.add.reduceat(weights, [0, 3200, 4000]), np.divide(masses, sum(masses)), rtol=1e-3)


@pytest.mark.parametrize("outliers", [1, 5, 30])
def test_outlying_rows_neither_take_over_nor_hide_the_real_clusters(outliers):
    dataset = blobs([18_000, 2_000, outliers], [[0, 0], [1, 1], [0, 1e6]])
    _, rare, outlying = np.add.reduceat(sampling_weights(dataset, "cluster", num_clusters=3), [0, 18_000, 20_000])
    assert outlying < 0.05 and rare > 0.3


def test_the_penalty_factor_depends_on_the_state_alone():
    dataset = blobs([900, 100], [[0, 0], [0, 1]])
    dataset.observations[:] = 0
    extras = Clusters.fit(dataset, 2, seed=0).extras()
    assert_allclose(extras["cluster_size"][[0, -1]], [1.8, 0.2])
    assert np.ptp(extras["state_cluster_size"]) == 0


def test_return_weights_discount_a_lucky_start():
    starts, skills = np.tile([0.0, 1.0], 6), np.repeat([0, 1, 2], 4)
    arrays = {"observations": starts, "actions": starts, "rewards": 50 * starts + skills, "terminations": np.ones(12)}
    expected = np.exp(skills / 2 / 0.2)
    assert_allclose(sampling_weights(load_dataset(arrays), "return", temperature=0.2), expected / expected.sum(), 1e-5)


def test_return_weights_refuse_rows_that_are_no_episodes():
    arrays, _ = shuffled(*runners(0.1))
    for flags in ({}, {"terminations": np.arange(len(arrays["rewards"])) % 50 == 0}):
        with pytest.raises(InputError, match="needs several whole episodes"):
            sampling_weights(load_dataset(arrays | flags), "return")


@pytest.mark.parametrize("change", [lambda *given: given, shuffled, paid_at_the_end])
@pytest.mark.parametrize("good_share", [0.1, 0.9, 1])
def test_quality_finds_the_good_rows_and_keeps_most_of_them(good_share, change):
    arrays, is_good = change(*runners(good_share))
    weights = sampling_weights(load_dataset(arrays), "quality")
    assert weights[is_good].sum() > max(0.9, good_share - 1e-9)
    assert 1 / np.square(weights).sum() > is_good.sum() / 2


def test_quality_keeps_the_good_episodes_first_steps():
    arrays, is_good = runners(0.1)
    first = sampling_weights(load_dataset(arrays), "quality")[::60]
    assert first[is_good[::60]].sum() > max(0.7 * first.sum(), 0.4 / 60)


@pytest.mark.parametrize("successors", [[3, 3, 3], [2, 3, 3], [2, 3, 2]])
def test_cell_values_solve_the_chain_however_far_rows_are_linked(successors):
    # Cell 0 pays 1, and leads to cell 1 or terminates, evenly. Cell 1 pays 2 and loops.
    of_cells, of_rows = values.solve_values(
        np.array([0, 0, 1]), np.array([1, 1, 1]), np.array([1, 1, 2]), np.bool_([0, 1, 0]), np.array(successors)
    )
    assert_allclose(of_cells, [1 + 0.99 * 0.5 * 200, 200], rtol=1e-5)
    assert_allclose(of_rows, [1 + 0.99 * 200, 1, 200], rtol=1e-5)


def test_rows_are_linked_and_averaged_in_any_order():
    states = np.array([2.0, 0.0, 7.0, 1.0, 3.0, 4.0])
    columns = {"observations": states, "actions": states, "rewards": states, "next_observations": states + 1}
    found = links.successors(load_dataset(columns | {"terminations": states == 3}))
    assert_array_equal(found, [4, 3, 6, 0, 6, 6])
    assert_array_equal(links.predecessors(found), [3, 6, 6, 1, 0, 6])
    logged = values.LoggedValues(cells=np.arange(6), links=found, of_cells=states, of_rows=states)
    assert_allclose(logged.cell_scores(), [2.5, 1.5, 7, 2, 3, 4])
    assert_allclose(logged.episode_scores(), [1.5, 1.5, 7, 1.5, 1.5, 4])


@pytest.mark.parametrize("options", [{"name": "quality"}, {"name": "cluster", "lift": "valuable", "power": 0.25}])
def test_weights_by_value_do_not_depend_on_the_units(options):
    arrays, _ = runners(0.1, episodes=100)
    converted = {name: arrays[name] * [1000, 0.01] + [273, 0] for name in arrays if "observations" in name}
    converted = arrays | converted | {"rewards": 1e5 * arrays["rewards"]}
    first, second = (sampling_weights(load_dataset(own), **options) for own in (arrays, converted))
    assert np.abs(first - second).sum() < 0.05


def test_a_good_group_is_singled_out_but_a_lucky_few_are_not():
    two_groups = np.repeat([0, 1], [100, 9_900])
    good, poor = quality.group_weights(two_groups, two_groups.astype(float), 2)
    assert 100 * good > 50 * 9_900 * poor

    shortfall = np.random.default_rng(0).normal(0.3, 0.1, 10_000).clip(0, 1)
    levels = np.rint(100 * shortfall).astype(int)
    weights = quality.group_weights(levels, shortfall, 101)[levels]
    assert weights.sum() ** 2 / np.square(weights).sum() > 7_000


@pytest.mark.parametrize("change", [lambda *given: given, shuffled])
def test_value_clusters_draw_the_good_episodes_and_count_their_states_as_rare(change):
    arrays, is_good = change(*runners(0.1))
    dataset = load_dataset(arrays)
    assert sampling_weights(dataset, "cluster", lift="valuable", power=0.25)[is_good].sum() > 0.97
    logged = values.LoggedValues.fit(dataset, seed=0)
    state_sizes = quality.value_clusters(logged, 10, seed=0, beta=0).state_sizes
    assert state_sizes[is_good].mean() == pytest.approx(0.1, abs=0.02)
    assert all(np.ptp(state_sizes[logged.cells == cell]) == 0 for cell in np.unique(logged.cells))
    assert_allclose(sampling_weights(dataset, "cluster", lift="valuable", num_clusters=1), 1 / len(dataset))


@pytest.mark.parametrize("name", ["uniform", "cluster", "return", "quality"])
def test_draws_follow_the_samplers_weights(name):
    dataset = load_dataset(runners(0.2, episodes=30)[0])
    weights = sampling_weights(dataset, name)
    drawn = ReplayBuffer.from_dataset(dataset, weights).odds.draw(jax.random.key(0), 0, 2_000_000)
    by_episode = np.bincount(drawn // 60, minlength=30)
    assert stats.chisquare(by_episode, 2_000_000 * weights.reshape(30, 60).sum(axis=1)).pvalue > 0.001


@pytest.mark.parametrize("name", ["cluster", "return", "quality"])
def test_identical_rows_weigh_alike(name):
    zeros = np.zeros(4)
    dataset = load_dataset({"observations": zeros, "actions": zeros, "rewards": zeros, "terminations": zeros + 1})
    assert_allclose(sampling_weights(dataset, name), 0.25)
