import minari
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from offline_jax import InputError, load_dataset
from offline_jax.cli.main import main
from tests.helpers import target_arrays, write_hdf5


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_hdf5("poor.h5", target_arrays(1000) | {"rewards": np.zeros(1000)})
    write_hdf5("good+new@home.h5", target_arrays(500, seed=1) | {"rewards": np.ones(500)})
    write_hdf5("wide.h5", target_arrays(100) | {"actions": np.zeros((100, 2))})
    write_hdf5("loose.h5", target_arrays(100) | {"next_observations": np.zeros((100, 2))})


@pytest.mark.parametrize(
    ("amounts", "rows"), [((0.8, 0.2), (1000, 250)), ((0.2, 0.8), (125, 500)), ((99, 51), (100, 50))]
)
def test_mixtures_take_whole_episodes(amounts, rows):
    mixed = load_dataset("poor.h5@{}+good+new@home.h5@{}".format(*amounts))
    assert_array_equal(mixed.rewards, np.repeat([0, 1], rows))
    assert_array_equal(mixed.episode_returns, np.repeat([0, 5], np.array(rows) // 5))
    originals = {
        episode.observations.tobytes()
        for name in ("poor.h5", "good+new@home.h5")
        for episode in load_dataset(name).episodes()
    }
    assert len({episode.observations.tobytes() for episode in mixed.episodes()} & originals) == mixed.num_episodes


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("poor.h5@0.5+poor.h5@0.2", "sum to 1"),
        ("poor.h5@2000", "has 1,000 rows"),
        ("poor.h5@2", "too long"),
        ("poor.h5@0.5+wide.h5@0.5", "differ in"),
        ("poor.h5@0.5+absent.h5@0.5", "Cannot load absent.h5"),
        ("builtin/walker2d/random-50-v0@0.5+builtin/halfcheetah/random-50-v0@0.5", "different environments"),
    ],
)
def test_bad_mixtures_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        load_dataset(source)


def test_collect_writes_a_mixture_that_minari_reads():
    source = "builtin/hopper/random-300-v0@0.5+builtin/hopper/imperfect-600-v0@0.5"
    main(["collect", source, "--id=mine/mix-v0"])
    assert load_dataset("mine/mix-v0").fingerprint() == load_dataset(source).fingerprint()
    assert minari.load_dataset("mine/mix-v0").recover_environment().spec.max_episode_steps == 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["poor.h5"], "Name the new dataset"),
        (["poor.h5", "--id=../up-v0"], "no Minari id"),
        (["poor.h5", "--id=builtin/hopper/expert-v0"], "belong to the built-in"),
        (["poor.h5@500", "--id=taken-v0"], "exists already"),
        (["loose.h5", "--id=new-v0"], "do not follow one another"),
    ],
)
def test_collect_refuses_and_loses_nothing(arguments, message, minari_root):
    main(["collect", "poor.h5", "--id=taken-v0"])
    with pytest.raises(SystemExit, match=message):
        main(["collect", *arguments])
    assert [path.name for path in minari_root.iterdir()] == ["taken-v0"] and len(load_dataset("taken-v0")) == 1000
