import importlib
import re
import shlex
from pathlib import Path

import pytest

import offline_jax
from experiments import heater_log
from offline_jax import algorithms
from offline_jax.cli.config_flags import config_from_flags
from offline_jax.cli.main import main
from tests.helpers import target_arrays

DOCS = Path(__file__).parents[1] / "docs"
GUIDE = (DOCS / "own-data.md").read_text()
SMALL = ["--config.steps=20", "--config.agent.hidden_sizes=(32, 32)", "--config.estimate.steps=20"]


def test_the_guides_commands_and_code_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
    generate, inspect, train, export = (shlex.split(block.replace("\\\n", "")) for block in blocks)
    assert generate[:3] == ["python", "-m", heater_log.__name__]
    heater_log.main(*generate[3:])

    main(inspect[1:])
    printed = capsys.readouterr().out
    assert "3 gaps in time" in printed and "rows with missing values were dropped" in printed
    assert len(list(tmp_path.glob("runs/data-*.png"))) == 1
    suggested = config_from_flags("cql", shlex.split(printed.splitlines()[-1])[3:])
    assert suggested.data == config_from_flags("cql", train[3:-1]).data

    main(train[1:] + SMALL)
    assert "estimated value" in capsys.readouterr().out
    main(export[1:])
    names = {}
    for code in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL):
        exec(code, names)
    assert any(names["valve"][0] == pytest.approx(offline_jax.load_policy("runs/heater", n)([18.5, 3])) for n in (0, 1))


def test_the_added_algorithm_trains_and_its_policy_loads_through_an_entry_point(tmp_path, monkeypatch):
    page = (DOCS / "extending.md").read_text()
    (tmp_path / "my_package.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(algorithms, "ALGORITHMS", dict(algorithms.ALGORITHMS))
    config = importlib.import_module("my_package").config
    config.update(steps=600, env="Target-v0", agent={"hidden_sizes": (32, 32)})
    unweighted, weighted = offline_jax.train(config, target_arrays(), tmp_path / "run").returns
    assert unweighted < -0.5 and weighted > -0.1

    del algorithms.ALGORITHMS["weighted"]
    with pytest.raises(offline_jax.InputError, match="Unknown algorithm"):
        offline_jax.load_policy(tmp_path / "run", 1)
    (tmp_path / "my_package-1.dist-info").mkdir()
    (tmp_path / "my_package-1.dist-info/METADATA").write_text("Name: my_package\n")
    entry = "[offline_jax.algorithms]\nweighted = my_package:RewardWeightedCloning\n"
    (tmp_path / "my_package-1.dist-info/entry_points.txt").write_text(entry)
    assert offline_jax.load_policy(tmp_path / "run", 1)([0.5, 0]) == pytest.approx(70, abs=6)


def test_the_tabular_example_prints_what_it_says(capsys):
    exec(re.findall(r"```python\n(.*?)```", (DOCS / "tabular.md").read_text(), re.DOTALL)[0], {})
    printed = [float(number) for number in re.findall(r"[\d.e-]+", capsys.readouterr().out)]
    assert printed == pytest.approx([1 / 0.19, 0.9 / 0.19, 1, 0, 0], abs=1e-6)
