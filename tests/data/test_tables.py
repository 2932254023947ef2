import csv
import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from offline_jax import InputError, load_dataset
from offline_jax.data import memory
from tests.helpers import write_hdf5

LOG = """episode,step,obs_0,obs_1,action,reward,terminated,note
1,0,0.5,10,0.25,1.5,0,a
1,1,1.5,11,-0.5,2,0,"b, c"
1,2,2.5,12,0.75,4,1,
2,0,3.5,13,1,8,0,d
2,1,4.5,14,0,16,0,e
10,0,5.5,15,0.5,32,1,f
"""
ROWS = list(csv.reader(io.StringIO(LOG)))


def frame():
    return pd.read_csv(io.StringIO(LOG))


def text(rows, separator=","):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator="\n").writerows(rows)
    return file.getvalue()


def with_commas(separator):
    return text([[cell.replace(".", ",") for cell in row] for row in ROWS], separator)


@pytest.fixture
def load(tmp_path):
    def load_text(content, **options):
        (tmp_path / "log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_dataset(tmp_path / "log.csv", **options)

    return load_text


def assert_is_the_log(dataset):
    assert_array_equal(dataset.observations, [[0.5, 10], [1.5, 11], [2.5, 12], [3.5, 13], [5.5, 15]])
    assert_array_equal(dataset.next_observations[[0, 1, 3]], [[1.5, 11], [2.5, 12], [4.5, 14]])
    assert_array_equal(dataset.actions[:, 0], [0.25, -0.5, 0.75, 1, 0.5])
    assert_array_equal([dataset.rewards, dataset.terminations], [[1.5, 2, 4, 8, 32], [0, 0, 1, 0, 1]])
    assert_array_equal([dataset.episode_lengths, dataset.episode_returns], [[3, 1, 1], [7.5, 24, 32]])


SPELLINGS = {
    "plain": LOG,
    "semicolons and decimal commas": with_commas(";"),
    "quoted decimal commas": with_commas(","),
    "a typographic minus": LOG.replace("-0.5", "\N{MINUS SIGN}0.5"),
    "tabs": text(ROWS, "\t"),
    "byte-order mark and CRLF": "\ufeff" + LOG.replace("\n", "\r\n"),
    "header case and spaces": LOG.replace("step,obs_0,obs_1,action", " Step , OBS 0,Obs-1 ,ACTION"),
    "spaces around cells": text([[f" {cell} " for cell in row] for row in ROWS]),
    "empty rows": LOG.replace("\n1,1", "\n\n,,,,,,,\n   \n1,1") + "\n\n",
    "titles": "Plant log, line 4\nExported:,2024-01-05,,,,,,\n\n" + LOG,
    "title and semicolons": "sep=;\nPlant log, 2024;;;;;;;\n" + with_commas(";"),
    "True and False": LOG.replace(",0,a", ",False,a").replace(",1,\n", ",TRUE,\n").replace(",1,f", ",yes,f"),
    "a line break in a note": LOG.replace("b, c", "b\nc"),
    "an unnamed index": frame().to_csv(),
    "columns in another order": text([row[::-1] for row in ROWS]),
    "newest first": text([ROWS[0], *ROWS[:0:-1]]),
    "flags alone": text([[*row[2:], flag] for row, flag in zip(ROWS, ["timeout", 0, 0, 0, 0, 1, 0], strict=True)]),
    "start flags": text([[*row[1:], flag] for row, flag in zip(ROWS, ["is_first", 1, 0, 0, 1, 0, 1], strict=True)]),
    "vectors in a cell": re.sub(r"(\d\.5),(1\d),", r'"[\1, \2]",', LOG).replace("obs_0,obs_1", "state"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_ordinary_spellings_give_the_same_dataset(load, spelling):
    assert_is_the_log(load(SPELLINGS[spelling]))


@given(st.permutations(range(6)))
def test_rows_may_come_in_any_order(order):
    table = frame().iloc[order].assign(episode=lambda rows: "ep" + rows.episode.astype(str))
    dataset = load_dataset(table)
    steps = np.column_stack([dataset.observations[:, 0], dataset.rewards, dataset.next_observations[:, 0]])
    assert sorted(steps.tolist()) == [[0.5, 1.5, 1.5], [1.5, 2, 2.5], [2.5, 4, 2.5], [3.5, 8, 4.5], [5.5, 32, 5.5]]
    assert sorted(dataset.episode_returns) == [7.5, 24, 32] and dataset.has_whole_episodes()


def test_every_container_gives_the_same_dataset(tmp_path):
    table = frame().drop(columns="note")
    vectors = {name: table[name].to_numpy() for name in ("episode", "action", "reward", "terminated")}
    vectors["obs"] = table[["obs_0", "obs_1"]].to_numpy()
    table.to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({name: list(values) for name, values in vectors.items()}).to_parquet(tmp_path / "lists.parquet")
    np.savez_compressed(tmp_path / "a.npz", **vectors)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(LOG.encode()))
    (tmp_path / "many").mkdir()
    for episode, rows in table.groupby("episode"):
        rows.drop(columns="episode").iloc[:, :: -1 if episode == 2 else 1].to_csv(tmp_path / f"many/{episode}.csv")
    files = ["a.parquet", "lists.parquet", "a.npz", "a.csv.gz", "many", "many/*.csv"]
    sources = [tmp_path / name for name in files] + [write_hdf5(tmp_path / "a.h5", vectors), vectors]
    sources += [table, table.set_index(["episode", "step"]), table.to_dict("list"), table.convert_dtypes()]
    for source in sources:
        assert_is_the_log(load_dataset(source))


def test_columns_are_chosen_by_name_or_glob():
    table = frame().rename(columns={"obs_0": "T in", "obs_1": "Flow, kg", "action": "valve", "episode": "batch"})
    dataset = load_dataset(table, observations=["t_*", "Flow, kg"], actions="valve", episode="batch")
    assert_is_the_log(dataset)
    assert (dataset.layout.columns, dataset.action_names) == (("T in", "Flow, kg"), ("valve",))


def test_a_hyphen_is_a_range_in_a_glob_and_a_minus_in_a_reward():
    table = frame().assign(obs_2=0, obs_3=0, gain=10, cost=3, gain_cost=0)
    dataset = load_dataset(table, observations="obs_[0-2]", reward="gain - cost")
    assert dataset.layout.columns == ("obs_0", "obs_1", "obs_2") and (dataset.rewards == 7).all()


def test_stored_next_observations_are_paired_by_name():
    table = frame().assign(obs_1_next=lambda rows: rows.obs_1 + 100, next_obs_0=lambda rows: -rows.obs_0)
    dataset = load_dataset(table)
    assert len(dataset) == 6
    assert_array_equal(dataset.next_observations, dataset.observations * [-1, 1] + [0, 100])


FINAL_ROWS = (
    "episode,obs,action,reward,done\n1,0,.5,1,0\n1,1,.5,2,1\n1,2,,,\n2,3,.5,4,0\n2,4,.5,8,0\n2,5,.5,16,1\n2,6,,,\n"
)


@pytest.mark.parametrize("episode", ["episode", "none"])
def test_a_final_observation_completes_its_episode_and_a_time_limit_tells_the_terminations(load, episode):
    dataset = load(FINAL_ROWS, time_limit=3, episode=episode)
    assert_array_equal(
        [dataset.observations[:, 0], dataset.next_observations[:, 0]], [[0, 1, 3, 4, 5], [1, 2, 4, 5, 6]]
    )
    assert_array_equal([dataset.terminations, dataset.truncations], [[0, 1, 0, 0, 0], [0, 0, 0, 0, 1]])


def plant(times, **columns):
    values = np.arange(len(times), dtype=float)
    return pd.DataFrame({"time": times, "obs": values, "action": values + 0.5, "reward": 2 ** (values % 20)} | columns)


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%dT%H:%M:%S+01:00", "%d.%m.%Y %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"]
)
def test_dates_sort_the_rows_and_gaps_split_them_on_request(load, spelling):
    times = pd.Timestamp("2024-01-31 22:00") + pd.to_timedelta([0, 1, 2, 3, 30, 31], "h")
    content = plant(times.strftime(spelling)).iloc[[5, 2, 0, 4, 1, 3]].to_csv(index=False)
    with pytest.raises(InputError, match=r"row 5 comes 97200 after the row before it, where 3600 is usual.*max_gap"):
        load(content)
    assert load(content, max_gap=3600).observations[:, 0].tolist() == [0, 1, 2, 4]
    assert "one episode" in repr(load(content, max_gap=1e6))


def test_a_date_that_reads_both_ways_needs_its_format():
    table = plant(["01/02/2024", "02/01/2024", "03/01/2024"])
    with pytest.raises(InputError, match="day could come first or second"):
        load_dataset(table)
    assert load_dataset(table, time_format="%d/%m/%Y", max_gap=1e9).observations[:, 0].tolist() == [1, 2]


def test_missing_values_split_episodes_on_request():
    table = plant(range(9))
    table.loc[2, "obs"], table.loc[5, "action"] = np.nan, np.inf
    with pytest.raises(InputError, match="the data frame, row 5, column 'action': the value is missing"):
        load_dataset(table)
    dataset = load_dataset(table, split_at_missing=True)
    assert_array_equal(
        [dataset.observations[:, 0], dataset.next_observations[:, 0]], [[0, 3, 4, 6, 7], [1, 4, 5, 7, 8]]
    )
    assert dataset.episode_returns.tolist() == [1 + 2, 8 + 16, 64 + 128 + 256] and not dataset.terminations.any()


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("-abs(obs - 1) * 2 + `Power (kW)` ** 2", [-2 + 1, 4, -2 + 9]),
        ("where(obs > 0 and not obs == 2, 5, -1e-3) + max(obs, 1)", [0.999, 6, 1.999]),
        ("next(obs) * 10 - obs", [10, 19, 28]),
        ("power_(kw)", [1, 2, 3]),
        (lambda columns: np.cumsum(columns["Power (kW)"]), [1, 3, 6]),
    ],
)
def test_computed_rewards(reward, expected):
    table = plant(range(4), **{"Power (kW)": [1, 2, 3, 4]}).iloc[::-1]
    assert_allclose(load_dataset(table, reward=reward).rewards, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        ("__import__('os').getpid()", "cannot hold"),
        ("obs.real", "cannot hold"),
        ("[obs][0]", "cannot hold"),
        ("obs +", "no column and no expression"),
        ("obz * 2", "no column 'obz'.*time, obs"),
        ("9 ** 9 ** 9 ** 9", "row 0.*missing or infinite"),
        ("1 / (obs - 2)", "row 2.*missing or infinite"),
        ("-" * 990 + "obs", "nested too deeply|no expression"),
        (lambda columns: columns["obs"][:2], "must give 4 numbers"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "function",
)
def test_bad_rewards_are_refused(reward, message):
    with pytest.raises(InputError, match=message):
        load_dataset(plant(range(4)), reward=reward)


def test_history_stacks_within_each_episode():
    dataset = load_dataset(frame(), observations="obs_1", history=3)
    assert dataset.observations.tolist() == [[10, 10, 10], [10, 10, 11], [10, 11, 12], [13, 13, 13], [15, 15, 15]]
    assert dataset.next_observations[[0, 1, 3]].tolist() == [[10, 10, 11], [10, 11, 12], [13, 13, 14]]


@pytest.mark.parametrize(
    ("cells", "options", "labels"),
    [
        (["7", "-1", "7.0", "30"], {}, [-1, 7, 30]),
        (["open", "shut ", "open", "hold"], {}, ["hold", "open", "shut"]),
        (["0.1", "0.2", "0.1", "0.1"], {"action_type": "discrete"}, [0.1, 0.2]),
        (["1", "off", "2", "1"], {"action_type": "discrete"}, ["1", "2", "off"]),
        (["0", "100", "50", "0"], {"action_bounds": (0, 100)}, None),
    ],
)
def test_discrete_actions_keep_their_labels(load, cells, options, labels):
    dataset = load(plant(range(4), action=cells, terminal=[0, 0, 0, 1]).to_csv(), **options)
    assert np.asarray(dataset.action_labels).tolist() == labels
    assert dataset.actions.shape == ((4,) if labels else (4, 1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Title\n\n" + LOG.replace("\n2,0", "\n\n2,0").replace("4.5", "4.5V"),
            r"log.csv, row 9, column 'obs_0': '4.5V' is",
        ),
        (LOG.replace(",13,", ",,"), "row 5, column 'obs_1': the value is missing"),
        (LOG.replace(",13,", ",1e99,"), "row 5, column 'obs_1': the value is missing or infinite"),
        (LOG.replace("0.75", "?"), "row 4, column 'action': '\\?' is not a number"),
        (LOG.replace(",1,f", ",2,f"), "row 7, column 'terminated': a flag is"),
        (LOG.replace("\n2,1", "\n,1"), "row 6, column 'episode': the value is missing"),
        (LOG.replace(",d\n", ",d,x\n"), "row 5: it has 9 cells, and the header 8"),
        (LOG.replace("\n2,1", "\n2,0"), "row 6 has the same episode and step or time as log.csv, row 5"),
        (LOG.replace("episode", "batch"), "same episode and step"),
        (with_commas(";").replace(";13;", ";1.300;"), "'1.300' is not a number with a decimal comma"),
        ("obs;action;reward\n1,234;1;2\n5,678;2;3\n", "could mark decimals or thousands"),
        (LOG.replace("note", "state"), "observations could be any of: obs_0, obs_1, state"),
        (LOG.replace("note", "action_prob"), "actions could be any of: action, action_prob"),
        (LOG.replace("note", "rewards"), "reward could be any of: reward, rewards"),
        (LOG.replace("note", "obs_0"), "Several columns are named 'obs_0'"),
        (LOG.replace("note", "next_obs_0"), "2 observation columns, but 1 next"),
        (LOG.replace("reward", "profit"), "No column has a usual name for the reward.*action, profit"),
        (LOG.replace("terminated", "done"), "'done' does not tell terminations from time limits"),
        (LOG.replace("episode", "trajectory_no").replace("terminated", "x"), "may mark episodes: trajectory_no"),
        (plant(range(30), action=range(30)).to_csv(), "could be labels or amounts"),
        (plant(range(1200), action=[f"do {n}" for n in range(1200)], reward=0).to_csv(), "free text"),
        (plant(range(3), action=["open", "shut", "Open"]).to_csv(), "'Open' and 'open' look like one"),
        (LOG.encode("utf-16"), "not UTF-8"),
        (LOG.splitlines()[0], "no header line with rows"),
        ("", "no header line with rows"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_errors_name_the_cause(load, content, message):
    with pytest.raises(InputError, match=message) as caught:
        load(content)
    assert "\n" not in str(caught.value)


def test_a_lone_column_and_dates_as_actions_are_refused():
    with pytest.raises(InputError, match="A dataset is an id"):
        load_dataset(frame().reward)
    with pytest.raises(InputError, match="actions are dates"):
        load_dataset(plant(range(3), action=pd.date_range("2024", periods=3)))


def test_an_error_names_the_file_among_many(tmp_path):
    for name, content in (("a", LOG), ("b", LOG.replace(",14,", ",,"))):
        (tmp_path / f"{name}.csv").write_text(content)
    with pytest.raises(InputError, match=r"b.csv, row 6, column 'obs_1'"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.npz", "log.h5"])
def test_a_source_too_large_for_memory_is_refused_with_its_size(name, tmp_path, monkeypatch):
    arrays = {"observations": np.zeros((10_000, 2)), "actions": np.zeros(10_000), "rewards": np.zeros(10_000)}
    table = pd.DataFrame(0.5, range(9_998), ["obs_0", "obs_1", "action", "reward"])
    table.to_csv(tmp_path / "log.csv", index=False), table.to_parquet(tmp_path / "log.parquet")
    np.savez(tmp_path / "log.npz", **arrays), write_hdf5(tmp_path / "log.h5", arrays)
    monkeypatch.setattr(memory, "available", lambda: 100_000)
    with pytest.raises(InputError, match=r"need 0.000448 GB of memory, and 0.0001 GB is free"):
        load_dataset(tmp_path / name)


def test_a_pickle_inside_an_npz_is_never_loaded(tmp_path):
    np.savez(tmp_path / "log.npz", obs=np.array([{}, {}]), actions=np.zeros(2), rewards=np.zeros(2))
    with pytest.raises(InputError, match="never loaded"):
        load_dataset(tmp_path / "log.npz")
