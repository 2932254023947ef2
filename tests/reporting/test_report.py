import csv
import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import offline_jax
from offline_jax import InputError
from offline_jax.cli.main import main
from offline_jax.reporting.statistics import interquartile_mean
from offline_jax.reporting.tables import markdown
from tests.helpers import small_config, target_arrays


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    config = small_config("cql", env="Target-v0", num_seeds=4, sweep=(("agent.penalty_weight", (1, 30)),))
    return offline_jax.train(config, target_arrays(), tmp_path_factory.mktemp("sweep"))


def rewritten(result, folder, env, returns, **changes):
    """A copy of the run, as if it had got these last returns in `env` and had not yet finished."""
    shutil.copytree(result.workdir, folder, ignore=shutil.ignore_patterns("summary.json", "checkpoints"))
    record = json.loads((folder / "config.json").read_text()) | changes
    record["given"] += changes
    for member in record["about"]["members"]:
        member["env"]["id"] = env
    (folder / "config.json").write_text(json.dumps(record))
    rows = list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))
    for row, value in zip(rows[-8:], returns, strict=True):
        row.update({"return": "", "diverged_at": 17} if value is None else {"return": value})
    (folder / "metrics.csv").write_text(
        "".join(",".join(map(str, row)) + "\n" for row in [rows[0], *map(dict.values, rows)])
    )
    return folder


def parsed(table):
    names, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
    return [dict(zip(names, row, strict=True)) for row in rows]


def test_the_command_prints_raw_returns_and_writes_the_plots(result, capsys):
    main(["report", str(result.workdir)])
    first, second = parsed(capsys.readouterr().out.split("\n\n")[0])
    assert (first["agent.penalty_weight"], second["members"], second["seeds"]) == ("1", "4-7", "4")
    mean, spread = map(float, second["return"].split("+-"))
    assert_allclose([mean, spread], [np.mean(result.returns[4:]), np.std(result.returns[4:], ddof=1)], rtol=0.01)
    assert "normalised score" not in first
    for name in ("learning_curves", "against_agent.penalty_weight", "interquartile_mean"):
        with Image.open(result.workdir / f"report/{name}.png") as picture:
            assert np.asarray(picture).std() > 5


def test_scores_are_normalised_aggregated_and_free_of_diverged_members(result, tmp_path):
    def returns(low, high, scores):
        return [None if score is None else low + (high - low) * score / 100 for score in scores]

    hopper = returns(-20.272305, 3234.3, [10, 20, 30, 100, 50, 50, 50, None])
    walker = returns(1.629008, 4592.3, [0, 40, 50, 60, 50, 50, 50, 50])
    folders = [
        rewritten(result, tmp_path / "a", "Hopper-v5", hopper, dataset="$a$.h5"),
        rewritten(result, tmp_path / "b", "Walker2d-v5", walker, dataset="b.h5"),
    ]
    cells, overall = map(parsed, offline_jax.report(*folders, folders[0], out=tmp_path / "out").tables.split("\n\n"))
    assert [row["normalised score"].split()[0] for row in cells] == ["40", "50", "37.5", "50"]
    assert [row["seeds"] for row in cells] == ["4", "3 (and 1 diverged)", "4", "4"]
    assert cells[0]["IQM (95% interval)"].startswith("25 (")
    assert [row["IQM (95% interval)"].split()[0] for row in overall] == ["35", "50"]  # of 20, 30, 40 and 50


def test_other_seeds_are_pooled_and_repeated_ones_are_not(result, tmp_path):
    others = rewritten(result, tmp_path / "others", "Target-v0", range(8), seed=4)
    again = rewritten(result, tmp_path / "again", "Target-v0", range(8))
    for folder, seeds in ((others, ["8", "8"]), (again, ["4"] * 4)):
        cells = offline_jax.reporting.runs.read_runs([result.workdir, folder])
        assert [str(len(cell.traces)) for cell in cells] == seeds


def test_the_bootstrap_interval():
    # A resample of (0, 1) has the mean 0, 0.5 or 1, with chances 1/4, 1/2 and 1/4.
    assert interquartile_mean([np.array([0.0, 1.0])]) == (0.5, 0, 1)
    # Seeds are resampled within a task, so the tasks' difference adds no width.
    assert interquartile_mean([np.zeros(4), np.ones(4)]) == (0.5, 0.5, 0.5)
    assert np.isnan(interquartile_mean([np.ones(1)]).low)


def test_users_text_stays_text():
    assert markdown([{"name": "a|<b>"}]).splitlines()[2] == r"| a\|\<b> |"


def test_evaluate_runs_fresh_episodes_and_films_one(result, tmp_path, capsys):
    few, many = (offline_jax.evaluate(result.workdir, count, member=5)[5] for count in (2, 60))
    assert_allclose(many[:2], few, rtol=1e-5)
    assert len(set(many)) == 60 and not set(many) & set(result.summary["members"][5]["episode_returns"])
    main(["evaluate", str(result.workdir), "--episodes=2", f"--video={tmp_path}/a.gif"])
    assert parsed(capsys.readouterr().out.split("\n\n")[0])[5]["best"] == f"{few.max():.4g}"
    with Image.open(tmp_path / "a.gif") as video:
        assert video.n_frames == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"member": 8}, "members 0 to 7"),
        ({"env": "Pendulum-v1"}, "does not fit"),
        ({"video": "a.avi"}, "ends in .mp4 or .gif"),
        ({"episodes": 0}, "at least one episode"),
    ],
)
def test_evaluates_mistakes(result, arguments, message):
    with pytest.raises(InputError, match=message):
        offline_jax.evaluate(result.workdir, **arguments)


def test_a_folder_names_no_module_to_import(result, tmp_path):
    with pytest.raises(InputError, match="not registered here"):
        offline_jax.evaluate(rewritten(result, tmp_path / "a", "tests.conftest:Target-v0", range(8)))
    with pytest.raises(InputError, match="no run folder"):
        offline_jax.report(tmp_path)
