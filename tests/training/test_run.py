import json

import gymnasium
import numpy as np
import pytest
from filelock import FileLock
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

import offline_jax
from offline_jax import InputError, train
from offline_jax.errors import DivergenceError
from offline_jax.evaluation.rollouts import episode_returns
from offline_jax.training.learner import Learner
from tests.helpers import contents, small_config, target_arrays


@pytest.fixture(scope="module")
def config():
    return small_config("cql", env="Target-v0", steps=25, eval_every=10, log_every=5, seed=3, num_seeds=2)


@pytest.fixture(scope="module")
def result(config, tmp_path_factory):
    return train(config, target_arrays(), tmp_path_factory.mktemp("run"))


def test_the_run_folder(config, result):
    dataset = offline_jax.load_dataset(target_arrays())
    stored, summary = (json.loads((result.workdir / name).read_text()) for name in ("config.json", "summary.json"))
    assert stored["agent"]["penalty_weight"] == 5 and stored["dataset_fingerprint"] == dataset.fingerprint()
    assert stored["about"]["versions"]["jax"] and stored["format_version"] == 2
    assert summary["dataset_return"] == pytest.approx(dataset.rewards.sum() / 200)
    assert summary["updates_per_second"] > 0 and summary["compile_seconds"] > 0
    assert_array_equal(result.metrics["step"][:, 0], [5, 10, 15, 20, 25])
    assert_array_equal(np.isfinite(result.metrics["return"][:, 1]), [False, True, False, True, True])
    assert result.metrics["return"][-1].tolist() == summary["returns"] == result.returns
    with Image.open(result.workdir / "curves.png") as picture:
        assert picture.width > 500


def test_the_reported_return_is_the_saved_policys(result):
    envs = [gymnasium.make("Target-v0") for _ in range(2)]
    assert episode_returns(envs, result.policy(1), 4).mean() == result.returns[1]


def test_the_same_run_again_reports_its_result(config, result):
    before = contents(result.workdir)
    assert train(config, target_arrays(), result.workdir) == result
    assert contents(result.workdir) == before


def test_another_runs_folder_is_refused_untouched(config, result):
    before = contents(result.workdir)
    with pytest.raises(InputError, match="holds another run: its seed is 3, not 4"):
        train(config.to_dict() | {"seed": 4}, target_arrays(), result.workdir)
    with pytest.raises(InputError, match="holds another run: its dataset_fingerprint"):
        train(config, target_arrays(seed=1), result.workdir)
    with FileLock(result.workdir / ".lock"), pytest.raises(InputError, match="Another process"):
        train(config, target_arrays(), result.workdir)
    assert contents(result.workdir) == before


@pytest.mark.parametrize("name", ["metrics.csv", "config.json"])
def test_the_users_own_files_are_not_overwritten(config, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=name):
        train(config, target_arrays(), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


@pytest.mark.parametrize("algorithm", ["bcq", "rc_cql", "rebrac"])
def test_a_change_of_units_changes_nothing(algorithm, tmp_path):
    arrays = target_arrays()
    converted = arrays | {name: arrays[name] * [1000, 0.01] + [273, 0] for name in arrays if "observations" in name}
    converted |= {"actions": arrays["actions"] / 100 - 3, "rewards": arrays["rewards"] * 1e5}
    first, second = (
        # Rounding moves a few rows between value clusters, so test_samplers.py checks those more loosely.
        train(small_config(algorithm, sampler__lift="all"), data, tmp_path / name)
        for name, data in (("a", arrays), ("b", converted))
    )
    assert first.returns == []
    actions = first.policy()(arrays["observations"][:20]) / 100 - 3
    assert_allclose(second.policy()(converted["observations"][:20]), actions, atol=1e-4)
    assert_allclose(second.metrics["q"], first.metrics["q"] * 1e5, rtol=1e-3)
    assert_allclose(second.metrics["td_error"], first.metrics["td_error"] * 1e10, rtol=1e-3)


def test_a_run_draws_by_the_sampler_and_reports_it(tmp_path):
    arrays = target_arrays() | {"rewards": np.arange(1000) >= 900}  # the last tenth of the episodes is good
    config = small_config("cql", sampler__name="return", agent__discount=0.0)
    result = train(config, arrays, tmp_path)
    weights = offline_jax.sampling_weights(offline_jax.load_dataset(arrays), "return")
    assert result.metrics["target"].min() > 0.95  # the mean reward of the drawn rows
    assert result.summary["effective_sample_size"] == pytest.approx(1 / np.square(weights).sum())
    shares, drawn, rewards = np.array([list(row.values()) for row in result.summary["groups"][0]["clusters"]]).T
    assert_allclose([shares.sum(), drawn.sum(), shares @ rewards], [1, 1, 0.1])
    assert (tmp_path / "sampling.png").exists()


def test_a_diverged_member_is_reported_and_spares_the_others(config, result, tmp_path, capsys):
    sweep = (("agent.critic_rate", (config.agent.critic_rate, 1e30)),)
    mixed = train(config.to_dict() | {"sweep": sweep}, target_arrays(), tmp_path)
    assert mixed.returns == [*result.returns, None, None]
    assert [member["diverged_at"] for member in mixed.summary["members"]] == [None, None, 2, 2]
    assert (
        "Member 2 (critic_rate=1e+30, seed=3) diverged at update 2: it turned NaN or infinite."
        in capsys.readouterr().err
    )
    assert "0 (and 2 diverged)" in str(mixed)
    assert np.isfinite(mixed.policy(2)([0, 0])).all() and "untrained" in capsys.readouterr().err


def test_if_all_diverge_the_run_fails_and_keeps_the_last_good_policies(config, result, tmp_path, monkeypatch):
    def advance(learner, length, healthy=Learner.advance):
        if learner.step == 15:
            learner.restore(
                {name: leaf * np.nan if "critics-params" in name else leaf for name, leaf in learner.snapshot().items()}
            )
        healthy(learner, length)

    monkeypatch.setattr(Learner, "advance", advance)
    for _ in range(2):
        with pytest.raises(DivergenceError, match="Every member diverged, the last at update 16"):
            train(config, target_arrays(), tmp_path)
    policy, envs = offline_jax.load_policy(tmp_path), [gymnasium.make("Target-v0") for _ in range(2)]
    assert policy.step == 10 and episode_returns(envs, policy, 3).mean() == result.metrics["return"][1, 0]
    assert not (tmp_path / "summary.json").exists()


def test_a_callback_sees_each_row_and_can_stop_the_run(config, result, tmp_path):
    logs = []
    config = config.to_dict() | {"tensorboard": True}
    stopped = train(config, target_arrays(), tmp_path, callback=lambda log: logs.append(log) or log.step == 15)
    assert [(log.step, log.members, "return" in log.metrics) for log in logs] == [
        (step, [0, 1], step == 10) for step in (5, 10, 15)
    ]
    assert_allclose([log.metrics["q"] for log in logs], result.metrics["q"][:3], rtol=1e-6)
    assert stopped.policy().step == 15 and stopped.returns == stopped.metrics["return"][-1].tolist()
    assert logged_scalars(tmp_path / "tensorboard/member_1", "q") == [(log.step, log.metrics["q"][1]) for log in logs]
    assert train(config, target_arrays(), tmp_path) == stopped


def logged_scalars(folder, tag):
    """A record of an event file is its length, a checksum, the event, and a checksum."""
    [file], events = folder.iterdir(), []
    data = file.read_bytes()
    while data:
        end = 12 + int.from_bytes(data[:8], "little")
        events.append(Event.FromString(data[12:end]))
        data = data[end + 4 :]
    return [(event.step, value.simple_value) for event in events for value in event.summary.value if value.tag == tag]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stepz": 1}, "Unknown config key 'stepz'. Did you mean 'steps'"),
        ({"agent": {"discont": 0.9}}, "Did you mean 'agent.discount'"),
        ({"algorithm": "bcq"}, r"Unknown config key 'agent.*default_config\('bcq'\)"),
        ({"algorithm": "sarsa"}, "Unknown algorithm 'sarsa'"),
        ({"steps": 0}, "'steps' must be a whole number from 1"),
        ({"agent": {"discount": float("nan")}}, "'agent.discount' must be a finite number from 0 to 1"),
        ({"agent": {"hidden_sizes": ()}}, "tuple of whole numbers"),
        ({"sweep": (("env", ("Target-v0", "Nowhere-v0")),)}, "Cannot make the environment Nowhere-v0"),
        ({"sweep": (("dataset", ("a.h5", "b.h5")),)}, "takes no `dataset` argument"),
        ({"precision": "half"}, "one of auto, float32, bfloat16"),
        ({"env": "Pendulum-v1"}, r"Pendulum-v1 does not fit the data.*\(3,\).*\(2,\)"),
        ({"env": "MountainCar-v0"}, "does not fit the data: its action space is Discrete"),
        ({"env": "MountainCarContinuous-v0"}, "logged actions lie outside its action space"),
        ({"env": "Nowhere-v0"}, "Cannot make the environment Nowhere-v0"),
    ],
)
def test_bad_configs_are_refused_before_anything_is_written(config, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        train(config.to_dict() | changes, target_arrays(), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("algorithm", ["bcq", "cql"])
@pytest.mark.parametrize("reward_size", [-1e5, 1e-4])
def test_odd_units_constant_columns_and_one_step_episodes(algorithm, reward_size, tmp_path):
    arrays = target_arrays() | {"terminations": np.ones(1000), "rewards": np.full(1000, reward_size)}
    arrays["observations"][:, 1] = 273.15
    config = small_config(algorithm, steps=400, eval_every=400, agent__critic_rate=1e-2)
    assert train(config, arrays, tmp_path).metrics["q"][-1, 0] == pytest.approx(reward_size, rel=0.1)
