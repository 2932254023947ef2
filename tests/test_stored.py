"""What users have stored must open in every later version. Never regenerate `stored/`; only add to it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import offline_jax
from offline_jax.cli.main import main
from offline_jax.config import Request, preset_settings

STORED = Path(__file__).parent / "stored/format_1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["actions"])
def test_policies_give_the_actions_that_they_gave(name):
    policy, expected = offline_jax.load_policy(STORED / name), EXPECTED["actions"][name]
    actions = policy(EXPECTED["observations"])
    if policy.action_labels is None:
        assert_allclose(actions, expected, rtol=1e-4)
    else:
        assert actions.tolist() == expected
    assert policy.is_outside([1e3, 0] * policy.layout.history)


def test_the_run_folder_reports_and_continues(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    config = EXPECTED["config"]
    finished = offline_jax.train(config, workdir="run")
    assert finished.returns == EXPECTED["returns"] and "agent.penalty_weight" in offline_jax.report("run").tables
    extended = offline_jax.train(config | {"steps": 8}, workdir="run")
    assert extended.metrics["step"][:, 0].tolist() == [4, 8]
    assert_allclose(extended.metrics["q"].mean(axis=0), EXPECTED["mean_q_of_8_steps"][0], rtol=1e-3)


def test_a_sweep_of_algorithms_extends_from_its_folder_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    main(["train", "--config=sweep", "--config.steps=8"])
    extended = offline_jax.train(offline_jax.load_config("sweep"), workdir="sweep")
    expected = json.loads((STORED / "sweep.json").read_text())["q_at_4_and_8_steps"]
    assert_allclose(extended.metrics["q"], np.array(expected), rtol=1e-3)


@pytest.mark.parametrize(("name", "expected"), json.loads((STORED / "defaults.json").read_text()).items())
def test_the_declared_defaults_are_still_those_of_format_1(name, expected):
    declared = preset_settings(name, request=Request({}, stored_presets={f"{name}:default": {}}))
    assert json.loads(json.dumps({key: declared[key] for key in expected})) == expected
