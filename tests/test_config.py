import copy
import pickle

import pytest

from offline_jax import InputError, default_config, settings, sweep, train
from offline_jax.algorithms import BUILT_IN, get_algorithm, presets
from offline_jax.cli.config_flags import config_from_flags
from offline_jax.cli.main import main
from offline_jax.config import defining_settings, make_plan
from offline_jax.training.run_record import default_folder, read_record
from tests.helpers import assert_same_run, small_config, target_arrays, write_hdf5

BOTH = (("algorithm", ("cql", "bcq")),)


def batch_sizes(config):
    return [member.plan.run.batch_size for member in sweep.members(config)]


@pytest.mark.parametrize("copied", [lambda config: config, copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_given_value_stays_given_where_it_equals_the_presets(copied):
    config = default_config("cql", preset="paper")
    config.sweep = BOTH
    assert batch_sizes(copied(config)) == [256, 100]
    config.batch_size = 256
    assert batch_sizes(copied(config)) == [256, 256]


def test_flags_and_field_references_give_values_too():
    flags = [f"--config.sweep={BOTH}"]
    assert batch_sizes(config_from_flags("cql:paper", flags)) == [256, 100]
    assert batch_sizes(config_from_flags("cql:paper", [*flags, "--config.batch_size=256"])) == [256, 256]
    config = default_config("cql")
    config.agent.get_ref("discount").set(0.5)
    assert make_plan(config).agent.discount == 0.5


def test_presets_can_be_swept():
    members = sweep.members({"algorithm": "bcq", "steps": 7, "sweep": (("preset", ("default", "paper")),)})
    assert [(own.plan.run.steps, own.plan.agent.balanced) for own in members] == [(7, True), (7, False)]
    assert members[1].plan.agent.critic().hidden_sizes == (400, 300)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_paper_preset_has_none_of_our_additions(name):
    plan = make_plan(default_config(name, "paper"))
    changed = {key for key in defining_settings(plan) if key.startswith("agent.")}
    assert changed <= {"agent.value_range", "agent.action_margin"}
    assert plan.run.n_step == 1 and plan.sampler.lift == "all" and plan.run.precision == "auto"


def test_a_given_setting_is_not_hidden_by_the_preset():
    def agent(**given):
        return make_plan({"algorithm": "td3_bc", "agent": given}).agent

    both, own = agent(hidden_sizes=(8,)), agent(hidden_sizes=(8,), critic_hidden_sizes=(4,))
    assert [(hyper.actor(1).hidden_sizes, hyper.critic().hidden_sizes) for hyper in (both, own)] == [
        ((8,), (8,)),
        ((8,), (4,)),
    ]
    assert agent().balanced and not agent(value_weight=2.5).balanced


def test_a_new_key_leaves_the_defining_settings_as_they_are(monkeypatch):
    before, module = defining_settings(make_plan({"algorithm": "bc"})), get_algorithm("bc")

    class Hyper(module.Hyper):
        novelty: float = settings.traced(0.0)

    monkeypatch.setattr(module, "Hyper", Hyper)
    plan = make_plan({"algorithm": "bc"})
    assert plan.agent.novelty == 0 and defining_settings(plan) == before


def test_a_run_keeps_its_settings_when_a_preset_changes(tmp_path, monkeypatch, capsys):
    config = small_config("bc", dataset=str(write_hdf5(tmp_path / "log.h5", target_arrays())), steps=30)
    whole = train(config, workdir=tmp_path / "whole").workdir
    assert "Preset bc:default.\n" in capsys.readouterr().err
    config.steps = 10
    folder = train(config, workdir=tmp_path / "run").workdir
    named = default_folder(read_record(folder))

    monkeypatch.setitem(presets.DEFAULTS, "bc", presets.DEFAULTS["bc"] | {"agent.actor_rate": 0.5})
    main(["train", f"--config={folder}", "--config.steps=20"])
    assert "as this run stored it" in capsys.readouterr().err
    config.steps = 30
    train(config, workdir=folder)
    assert_same_run(folder, whole)
    assert default_folder(read_record(folder)) == named

    with pytest.raises(InputError, match="its batch_size is 64, not 128"):
        train({"algorithm": "bc", "dataset": config.dataset, "steps": 40}, workdir=folder)


def test_a_run_on_arrays_asks_for_its_data_again(tmp_path):
    folder = train(small_config("bc"), target_arrays(), tmp_path / "run").workdir
    command = ["train", f"--config={folder}", "--config.steps=30"]
    with pytest.raises(SystemExit, match="needs it again"):
        main(command)
    main([*command, f"--config.dataset={write_hdf5(tmp_path / 'log.h5', target_arrays())}"])
    assert read_record(folder)["steps"] == 30
