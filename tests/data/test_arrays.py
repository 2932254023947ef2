import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from offline_jax import InputError, load_dataset
from tests.helpers import target_arrays, write_hdf5

ENDINGS = {"terminated": (1, 0), "truncated": (0, 1), "both": (1, 1)}
episode_lists = st.lists(st.tuples(st.integers(1, 4), st.sampled_from(list(ENDINGS))), min_size=1, max_size=6)


@given(episode_lists, st.booleans())
def test_no_transition_crosses_episodes_and_none_is_lost(episodes, has_next):
    episodes = [(2, "truncated"), *episodes]
    rows, expected = [], []
    for number, (length, ending) in enumerate(episodes):
        for step in range(length):
            flags = ENDINGS[ending] if step == length - 1 else (0, 0)
            rows.append((10 * number + step, *flags))
            if has_next or flags != (0, 1):
                expected.append((10 * number + step, flags[0]))
    states, terminals, timeouts = np.array(rows, float).T
    arrays = {"observations": states, "actions": -states, "rewards": 2 * states}
    arrays |= {"terminals": terminals, "timeouts": timeouts} | ({"next_observations": states + 1} if has_next else {})

    dataset = load_dataset(arrays)

    kept, terminated = np.array(expected).T
    assert_array_equal([dataset.observations[:, 0], -dataset.actions[:, 0], dataset.rewards / 2], [kept] * 3)
    assert_array_equal(dataset.terminations, terminated)
    assert_array_equal(dataset.next_observations[terminated == 0, 0], kept[terminated == 0] + 1)
    is_last = np.diff(kept // 10, append=-1) != 0
    assert_array_equal(dataset.truncations, is_last & (terminated == 0))
    assert_array_equal(dataset.episode_returns, [2 * states[states // 10 == n].sum() for n in np.unique(kept // 10)])


def test_unmarked_rows_are_one_episode_that_ends_at_a_time_limit():
    dataset = load_dataset({"observations": [[0], [1], [2]], "actions": [[0.5]] * 3, "rewards": [1, 2, 4]})
    assert (len(dataset), dataset.mean_return, dataset.truncations.tolist()) == (2, 7, [False, True])
    assert "one episode" in repr(dataset)


def test_dict_observations_flatten_in_sorted_order():
    observations = {"speed": [[1, 2], [3, 4]], "goal": {"y": [5, 6], "x": [7, 8]}}
    dataset = load_dataset({"observations": observations, "actions": [0.0, 1.0], "rewards": [0, 0]})
    assert_array_equal([dataset.observations[0], dataset.next_observations[0]], [[7, 5, 1, 2], [8, 6, 3, 4]])


@pytest.mark.parametrize("style", ["d4rl", "capitals", "columns", "episode_terminals"])
def test_hdf5_spellings_give_the_same_dataset(tmp_path, style):
    arrays = target_arrays(20) | {"terminations": np.arange(20) == 4}
    saved = {name: arrays[name] for name in ("observations", "actions", "rewards", "next_observations")}
    saved |= {"terminals": arrays["terminations"], "infos/qpos": np.zeros(3), "metadata/algorithm": "SAC"}
    saved["episode_terminals" if style == "episode_terminals" else "timeouts"] = arrays["truncations"] * 1.0
    if style == "capitals":
        saved = {name.title(): values for name, values in saved.items()}
    if style == "columns":
        saved |= {name: saved[name][:, None] for name in ("rewards", "terminals", "timeouts")}
    assert load_dataset(write_hdf5(tmp_path / "log.h5", saved)).fingerprint() == load_dataset(arrays).fingerprint()


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
@pytest.mark.parametrize("name", ["observations", "actions", "rewards", "next_observations"])
def test_non_finite_values_are_located(name, value):
    arrays = target_arrays(20)
    arrays[name][7] = value
    with pytest.raises(InputError, match=rf"^{name} holds -?(nan|inf) at row 7"):
        load_dataset(arrays)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": np.zeros(19)}, "differ in length.*rewards 19"),
        ({"rewards": np.zeros((20, 2))}, "one value per row"),
        ({"rewards": None}, "no rewards"),
        ({"next_observations": np.zeros((20, 3))}, r"shape \(2,\).*\(20, 3\)"),
        ({"observations": [[1]] * 19 + [[1, 2]]}, "differ in length"),
        ({"observations": np.zeros((20, 8, 8, 3))}, "Images"),
        ({"observations": ["warm"] * 20}, "not text"),
        ({"terminations": np.full(20, np.nan)}, "must be 0 or 1"),
        ({"terminals": np.zeros(20)}, "Both 'terminations' and 'terminals'"),
        ({"truncations": None, "dones": np.zeros(20)}, "'dones' may mark episodes"),
        ({"truncations": np.ones(20), "next_observations": None}, "no transition"),
    ],
)
def test_bad_arrays_are_refused(changes, message):
    arrays = {name: values for name, values in (target_arrays(20) | changes).items() if values is not None}
    with pytest.raises(InputError, match=message):
        load_dataset(arrays)


def test_bad_files_are_refused(tmp_path):
    whole = write_hdf5(tmp_path / "whole.h5", target_arrays()).read_bytes()
    (tmp_path / "cut.h5").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "log.pkl").write_bytes(b"\x80\x04K\x01.")
    reasons = {"cut.h5": "truncated", "log.pkl": "is not CSV", "absent.h5": "no such file", "": "no Minari dataset"}
    for name, reason in reasons.items():
        with pytest.raises(InputError, match=f"Cannot load {tmp_path / name}.*{reason}"):
            load_dataset(tmp_path / name)


@pytest.mark.parametrize("bounds", [(1, 0), (0, [1, 2]), (0,), 3, (np.nan, 1)])
def test_bad_action_bounds_are_refused(bounds):
    with pytest.raises(InputError, match="action_bounds"):
        load_dataset(target_arrays(20), action_bounds=bounds)


def test_dropping_rows_leaves_the_users_arrays_alone_and_a_files_give_the_same(tmp_path):
    arrays = {name: values.astype("f") for name, values in target_arrays(20_000).items() if name != "next_observations"}
    before = arrays["observations"].copy()
    dataset = load_dataset(arrays)
    assert_array_equal(arrays["observations"], before)
    assert_array_equal(dataset.observations, before[np.arange(20_000) % 5 != 4])
    assert load_dataset(write_hdf5(tmp_path / "log.h5", arrays)).fingerprint() == dataset.fingerprint()
