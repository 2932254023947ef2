import json
import subprocess
import sys
from pathlib import Path

import pytest

from offline_jax import default_config
from offline_jax.cli.config_flags import config_from_flags
from offline_jax.cli.main import main
from offline_jax.collection.recipes import Recipe
from offline_jax.data.mixture import parse_mixture

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*_*.py")), ids=lambda path: path.stem)
def test_each_config_file_is_what_its_name_says(path):
    config = config_from_flags(str(path), [])
    for source, _ in parse_mixture(config.dataset) or [(config.dataset, 1)]:
        assert f"{config.algorithm}_{Recipe.parse(source).task}" == path.stem


def test_overrides_are_typed():
    overrides = ["--config.steps", "7", "--config.agent.hidden_sizes=(8, 8)", "--config.agent.penalty_weight=2"]
    overrides += ["--config.agent.lagrange", "--config.scaling.rewards=False", "--config.dataset=12"]
    overrides += ["--config.sweep=(('agent.discount', (0.5, 0.9)),)"]
    expected = default_config("cql")
    expected.update(sweep=(("agent.discount", (0.5, 0.9)),), steps=7, dataset="12", scaling={"rewards": False})
    expected.agent.update(hidden_sizes=(8, 8), penalty_weight=2.0, lagrange=True)
    assert config_from_flags("cql", overrides) == expected


def test_changing_the_algorithm_brings_its_settings(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("def get_config(): return {'steps': 9, 'agent': {'discount': 0.5, 'min_weight': 1.0}}")
    expected = default_config("cql")
    expected.update(steps=9, agent={"discount": 0.5, "penalty_weight": 1.0})
    assert config_from_flags(str(path), ["--config.agent.penalty_weight=1", "--config.algorithm=cql"]) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config=bcq", "--config.stepz=1"], "Unknown config key 'stepz'. Did you mean 'steps'?"),
        (["--config=bcq", "--config.agent.penalty_weight=1"], "Unknown config key 'agent.penalty_weight'"),
        (["--config=bcq", "--config.steps=many"], "config.steps=many"),
        (["--config=bcq", "--config.agent.hidden_sizes=(8,"], "Cannot read"),
        (["--config=bcq", "--steps=1"], "Unknown flag --steps"),
        (["--config=bcq", "log.h5"], "Unexpected argument 'log.h5'"),
        (["--config=bcq", "--config.dataset=log.h5"], "Cannot load log.h5"),
        (["--config=absent.py"], "is no config file, run folder or algorithm"),
        (["--config=cql:best"], "'preset' must be one of default, paper"),
        (["--config=."], "is no run folder"),
        (["--config=typo.py"], "Unknown config key 'stepz'"),
        (["--config=broken.py"], "broken.py, line 2: division by zero"),
        (["--config=empty.py"], "must define get_config()"),
    ],
)
def test_mistakes_end_in_a_short_message(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("typo.py").write_text("def get_config():\n    return {'stepz': 1}")
    Path("broken.py").write_text("def get_config():\n    return 1 / 0")
    Path("empty.py").touch()
    with pytest.raises(SystemExit) as exit_info:
        main(["train", *arguments])
    assert message in exit_info.value.code and exit_info.value.code.count("\n") <= 1
    assert not Path("runs").exists()


def test_the_main_job_at_a_small_size(tmp_path):
    command = [sys.executable, "-m", "experiments.run", "--config=configs/bcq_hopper.py", f"--workdir={tmp_path}/run"]
    command += ["--config.dataset=builtin/hopper/imperfect-500-v0", "--config.steps=10", "--config.eval_episodes=1"]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    [mean_return] = json.loads((tmp_path / "run/summary.json").read_text())["returns"]
    assert f"| {mean_return:.4g} " in finished.stdout
    assert "updates/s" in finished.stderr and f"return {mean_return:.5g}" in finished.stderr


def test_help_does_not_import_jax():
    code = "import sys, offline_jax.cli.main; assert 'jax' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
