import json
import shutil
from collections import OrderedDict

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_array_equal

from offline_jax import InputError, load_dataset
from offline_jax.data import minari_reader
from offline_jax.data.minari_writer import save_as_minari

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Minari asks for authors and links
ID = "tests/log-v0"
BOX = spaces.Box(-100, 100, (1,))


def episode(first, steps, terminated=False, extra_observations=1):
    is_last = np.arange(steps) == steps - 1
    return EpisodeBuffer(
        observations=first + np.arange(steps + extra_observations, dtype=np.float32)[:, None],
        actions=first + np.arange(steps, dtype=np.float32)[:, None],
        rewards=np.ones(steps),
        terminations=is_last & terminated,
        truncations=is_last,
    )


def create(episodes, dataset_id=ID, observation_space=BOX, action_space=BOX, **options):
    return minari.create_dataset_from_buffers(
        dataset_id, episodes, observation_space=observation_space, action_space=action_space, **options
    )


def test_episodes_stay_aligned_with_t_or_t_plus_one_observations():
    create([episode(0, 2), episode(10, 1, True), episode(20, 3, False, 0), episode(30, 2, True, 0), episode(40, 1)])
    dataset = load_dataset(ID)
    assert_array_equal(dataset.observations[:, 0], [0, 1, 10, 20, 21, 30, 31, 40])
    assert_array_equal(dataset.actions, dataset.observations)
    assert_array_equal(dataset.next_observations[~dataset.terminations, 0], [1, 2, 21, 22, 31, 41])
    assert_array_equal(np.flatnonzero(dataset.terminations), [2, 6])
    assert_array_equal(np.flatnonzero(dataset.truncations), [1, 4, 7])
    assert_array_equal(dataset.episode_returns, [2, 1, 3, 2, 1])
    assert_array_equal(dataset.action_bounds, [[-100], [100]])


def test_every_way_to_name_a_dataset(minari_root):
    made = create([episode(0, 2), episode(10, 3)])
    sources = [ID, made, minari_root, minari_root / ID, str(minari_root / ID / "data")]
    assert len({load_dataset(source).fingerprint() for source in sources}) == 1
    assert len(load_dataset(made.filter_episodes(lambda episode: len(episode) == 3))) == 3
    create([episode(0, 2)], "tests/other-v0")
    with pytest.raises(InputError, match=r"several.*tests/log-v0, tests/other-v0"):
        load_dataset(minari_root)


@pytest.mark.parametrize("keys", ["ab", "ba"])
def test_dict_keys_are_sorted_whatever_their_stored_order(keys):
    values = {"a": np.float32([[1], [2]]), "b": np.float32([[3], [4]])}
    buffer = EpisodeBuffer(**vars(episode(0, 1)) | {"observations": {key: values[key] for key in keys}})
    create([buffer], observation_space=spaces.Dict(OrderedDict((key, BOX) for key in keys)))
    dataset = load_dataset(ID)
    assert_array_equal([dataset.observations[0], dataset.next_observations[0]], [[1, 3], [2, 4]])


def test_the_environment_is_recorded_with_its_arguments():
    create([episode(0, 2)], env=gymnasium.make("Target-v0", bonus=2.0, max_episode_steps=3))
    assert load_dataset(ID).env == ("Target-v0", {"bonus": 2.0, "max_episode_steps": 3}, [])


def test_an_entry_point_is_not_run_to_find_missing_spaces(minari_root, monkeypatch):
    create([episode(0, 2)], env="Target-v0")
    path = minari_root / ID / "data/metadata.json"
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "action_space"}))
    monkeypatch.setattr(gymnasium, "make", lambda *_: pytest.fail("an entry point was run"))
    with pytest.raises(InputError, match="lacks the spaces"):
        load_dataset(ID)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action_space": spaces.MultiBinary(3)}, "Only Box and Discrete"),
        ({"observation_space": spaces.Box(0, 1, (8, 8, 3))}, "Images"),
        ({"observation_space": spaces.Text(5)}, "not text"),
        ({"episodes": [episode(0, 2), episode(0, 2, extra_observations=2)]}, "Episode 1 has mismatched lengths"),
    ],
)
def test_unsupported_datasets_are_refused(options, message):
    create(**{"episodes": [episode(0, 2)]} | options)
    with pytest.raises(InputError, match=message):
        load_dataset(ID)


def test_a_damaged_dataset_is_an_error(minari_root):
    create([episode(0, 2)])
    path = minari_root / ID / "data/main_data.hdf5"
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match="damaged"):
        load_dataset(ID)


def test_missing_and_partial_datasets_are_downloaded_once(minari_root, tmp_path, monkeypatch):
    create([episode(0, 2)])
    remote, downloads = shutil.move(minari_root / ID, tmp_path / "remote"), []

    def download(dataset_id, force_download):
        downloads.append(force_download)
        shutil.copytree(remote, minari_root / dataset_id, dirs_exist_ok=True)

    monkeypatch.setattr(minari, "download_dataset", download)
    assert len(load_dataset(ID)) == len(load_dataset(ID)) == 2
    (minari_root / ID / "data/main_data.hdf5").unlink()
    assert len(load_dataset(ID)) == 2
    assert downloads == [False, True]


def test_a_failed_download_says_why(monkeypatch):
    def download(*_, **__):
        raise ConnectionError("no route to the hub")

    monkeypatch.setattr(minari, "download_dataset", download)
    with pytest.raises(InputError, match=r"mujoco/hopper/medium-v0.*no route to the hub"):
        load_dataset("mujoco/hopper/medium-v0")


def test_kept_arrays_are_reused_until_the_dataset_changes(monkeypatch):
    monkeypatch.setattr(minari_reader, "EPISODES_WORTH_KEEPING", 1)
    made = create([episode(0, 2), episode(10, 3, True, 0)])
    first = load_dataset(ID)
    with monkeypatch.context() as patch:
        patch.setattr(minari_reader, "_columns", lambda *_: pytest.fail("the episodes were read again"))
        assert load_dataset(ID).fingerprint() == first.fingerprint()
    made.update_dataset_from_buffer([episode(20, 4)])
    assert len(load_dataset(ID)) == 9


def test_a_discrete_space_gives_labels_and_is_written_back():
    create([episode(3, 2), episode(6, 1, True)], action_space=spaces.Discrete(9))
    dataset = load_dataset(ID)
    assert dataset.actions.tolist() == dataset.action_labels.tolist() == [3, 4, 6]
    save_as_minari(dataset, "tests/copy-v0")
    assert load_dataset("tests/copy-v0").fingerprint() == dataset.fingerprint()
