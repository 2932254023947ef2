import shutil
import subprocess
import sys

import gymnasium
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import offline_jax
from offline_jax import InputError, load_policy, storage
from offline_jax.deployment.support import Support
from tests.helpers import small_config, target_arrays

OBSERVATIONS = np.random.default_rng(0).normal(size=(300, 2)) * np.logspace(-1, 4, 300)[:, None]


@pytest.fixture(scope="module", params=["bcq", "cql"])
def result(request, tmp_path_factory):
    arrays = target_arrays()
    for name in ("observations", "next_observations"):
        arrays[name] = {"y": arrays[name][:, 1:], "x": arrays[name][:, 0]}
    dataset = offline_jax.load_dataset(arrays, action_bounds=(0.1, 99.7))
    config = small_config(request.param, precision="bfloat16", steps=10)
    return offline_jax.train(config, dataset, tmp_path_factory.mktemp("run"))


def test_the_file_alone_gives_the_same_bounded_actions_in_a_new_process(result, tmp_path):
    shutil.copy(result.workdir / "policies/member_0.npz", tmp_path / "policy.npz")
    np.save(tmp_path / "in.npy", OBSERVATIONS)
    code = "import numpy, offline_jax; numpy.save('out', offline_jax.load_policy('policy.npz')(numpy.load('in.npy')))"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    actions = np.load(tmp_path / "out.npy")
    assert_array_equal(actions, result.policy()(OBSERVATIONS))
    assert actions.dtype == np.float32 and actions.std() > 1
    assert np.float32(0.1) <= actions.min() and actions.max() <= np.float32(99.7)


def test_one_observation_a_batch_and_a_dict_agree(result):
    policy, rows = result.policy(), OBSERVATIONS[:6]
    actions = policy(rows)
    assert not policy.hyper.bfloat16
    assert_allclose(policy(rows[4]), actions[4], atol=1e-4)
    assert_array_equal(policy(rows.reshape(2, 3, 2)), actions.reshape(2, 3, 1))
    assert_array_equal(policy({"y": rows[:, 1:], "x": rows[:, 0]}), actions)
    assert policy(np.zeros((0, 2))).shape == (0, 1)


@pytest.mark.parametrize("observation", [[1, 2, 3], 1.0, [np.nan, 0], {"x": 1}, {"x": [1, 2], "y": [1]}, "hot"])
def test_bad_observations_are_refused(result, observation):
    with pytest.raises(InputError, match="observation"):
        result.policy()(observation)


def test_bad_files_are_refused(tmp_path):
    np.savez(tmp_path / "pickled.npz", header=np.array([{"a": 1}], object))
    storage.write_arrays(tmp_path / "newer.npz", {"format_version": storage.FORMAT_VERSION + 1}, {})
    storage.write_arrays(tmp_path / "other.npz", {}, {"rewards": np.zeros(3)})
    (tmp_path / "empty.npz").touch()
    reasons = {"pickled": "damaged", "empty": "damaged", "newer": "upgrade", "other": "not a policy", "no": "No such"}
    for name, reason in reasons.items():
        with pytest.raises(InputError, match=reason):
            load_policy(tmp_path / f"{name}.npz")


def test_an_unseen_mix_of_usual_values_is_outside():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 3000))
    seen, fresh = np.stack([1000 * np.cos(angles), np.sin(angles) / 1000, np.full_like(angles, 7)], -1, dtype="f")
    support = Support.fit(seen)
    assert not support.excludes(fresh).any()
    assert support.excludes(np.float32([[0, 0, 7], [1200, 0, 7], [1000, 0, 7.1], [np.nan, 0, 7]])).all()


def test_a_stacking_policy_remembers_its_episode_and_takes_named_columns(tmp_path):
    arrays = target_arrays()
    log = pd.DataFrame(arrays["observations"], columns=["obs_b", "obs_a"])
    log = log.assign(action=arrays["actions"], reward=arrays["rewards"], episode=np.arange(1000) // 5)
    result = offline_jax.train(small_config("cql", data__history=3, env="Target-v0"), log, tmp_path)
    policy, stacked = result.policy(), offline_jax.load_dataset(log, history=3).observations
    for episode in (0, 1):
        policy.reset()
        actions = [policy(row) for _, row in log[5 * episode : 5 * episode + 4].iterrows()]
        assert_allclose(actions, policy(stacked[4 * episode : 4 * episode + 4]), atol=1e-4)
    assert not policy.is_outside(stacked).any() and policy.is_outside({"OBS_A": 9, "obs_b": 0})
    with pytest.raises(InputError, match="reset"):
        policy(log[:2])

    env, rewards = gymnasium.make("Target-v0"), []
    observation, _ = env.reset(seed=int(np.random.SeedSequence(0).generate_state(1)[0]))
    policy.reset()
    for _ in range(5):
        observation, reward, *_ = env.step(policy(observation))
        rewards.append(reward)
    assert sum(rewards) == pytest.approx(result.summary["members"][0]["episode_returns"][0], rel=1e-4)
