"""Tiny problems and small settings for the tests."""

import chex
import gymnasium
import h5py
import numpy as np

import offline_jax
from offline_jax import backend
from offline_jax.algorithms import get_algorithm
from offline_jax.config import make_plan
from offline_jax.data.lookahead import Lookahead, automatic_steps
from offline_jax.training import checkpoints
from offline_jax.training.learner import Learner

ACCELERATOR = backend.Style(vmaps_members=True, traces_length=False, keeps_rows=True, overlaps_evaluation=True)


class TargetEnv(gymnasium.Env):
    """The best action, in [0, 100], is 50 + 40 times the first observation. It never terminates."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, bonus=0.0, render_mode=None):
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(-1, 1, (2,))
        self.action_space = gymnasium.spaces.Box(0, 100, (1,))
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = target_reward(self.state, action) + self.bonus
        return self._observe(), reward, False, False, {}

    def render(self):
        return np.full((16, 16, 3), 127 + 100 * self.state[0], np.uint8)

    def _observe(self):
        self.state = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.state


def target_reward(observations, actions):
    return -(((actions[..., 0] - 50 - 40 * observations[..., 0]) / 50) ** 2)


def target_arrays(rows=1000, seed=0):
    """A log of uniformly random actions in `TargetEnv`."""
    rng = np.random.default_rng(seed)
    observations, actions = rng.uniform(-1, 1, (rows + 1, 2)), rng.uniform(0, 100, (rows, 1))
    return {
        "observations": observations[:-1],
        "actions": actions,
        "rewards": target_reward(observations[:-1], actions),
        "next_observations": observations[1:].copy(),
        "terminations": np.zeros(rows, bool),
        "truncations": np.arange(rows) % 5 == 4,
    }


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
    return path


def small_config(algorithm, **changes):
    """`changes` spell a dot as two underscores."""
    config = offline_jax.default_config(algorithm)
    config.update(steps=20, batch_size=64, eval_every=10, eval_episodes=2, precision="float32")
    config.agent.hidden_sizes = (32, 32)
    config.estimate.when = "never"
    if "vae_hidden_sizes" in config.agent:
        config.agent.vae_hidden_sizes = (32, 32)
    config.update_from_flattened_dict({key.replace("__", "."): value for key, value in changes.items()})
    return config


def make_learner(config, arrays):
    plan, dataset = make_plan(config), offline_jax.load_dataset(arrays)
    algorithm = get_algorithm(config.algorithm, dataset.action_labels is not None)
    equal_clusters = dict.fromkeys(
        ["cluster_size", "state_cluster_size"] * ("clusters" in algorithm.NEEDS), np.ones(len(dataset))
    )
    buffer = offline_jax.ReplayBuffer.from_dataset(dataset, extras=equal_clusters)
    n_step = config.n_step or automatic_steps(dataset)
    if n_step > 1 or "following_actions" in algorithm.NEEDS:
        buffer.lookahead = Lookahead.of(dataset, n_step, "following_actions" in algorithm.NEEDS)
    hypers = [plan.agent] * len(plan.seeds)
    return Learner(
        algorithm, hypers, plan.seeds, buffer, config.batch_size, config.members_per_device, config.log_every
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def final_arrays(folder, group=0):
    return checkpoints.load_latest(folder / f"checkpoints/group_{group}")[0]


def assert_same_run(folder, expected):
    """Bit for bit: the whole training state, every logged row, and the policies."""
    chex.assert_trees_all_equal(final_arrays(folder), final_arrays(expected))
    for file in (expected / "metrics.csv", *expected.glob("policies/*.npz")):
        assert (folder / file.relative_to(expected)).read_bytes() == file.read_bytes()
