"""The behaviours that the built-in datasets record."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from offline_jax.evaluation.rollouts import Actor

WEIGHTS = Path(__file__).parent / "weights"
LEARNING_DDPG, TRAINED_DDPG = "learning DDPG", "trained DDPG"


class Task(NamedTuple):
    env: str
    medium_return: float  # what online training aims for
    expert_return: float


class Behaviour(NamedTuple):
    policy: str | None  # the shipped policy that it follows, or a DDPG agent
    noise: float  # the standard deviation of the Gaussian noise on that policy's actions, over their limit
    uniform_share: float  # of steps that take a uniformly random action instead
    rows: int  # the dataset's size, unless its id gives one

    def actor(self, policy: Actor | None, action_size: int, rng: np.random.Generator, limit: float = 1) -> Actor:
        def act(observations: np.ndarray) -> np.ndarray:
            actions = rng.uniform(-limit, limit, (len(observations), action_size))
            if policy is not None:
                noisy = np.clip(policy(observations) + rng.normal(0, self.noise * limit, actions.shape), -limit, limit)
                actions = np.where(rng.random((len(actions), 1)) < self.uniform_share, actions, noisy)
            return actions.astype(np.float32)

        return act


TASKS = {
    "hopper": Task("Hopper-v5", 1600, 3200),
    "walker2d": Task("Walker2d-v5", 2500, 4200),
    "halfcheetah": Task("HalfCheetah-v5", 4500, 9200),
}
ENVS = {name: task.env for name, task in TASKS.items()} | {"pendulum": "Pendulum-v1"}  # which has no shipped policy
BEHAVIOURS = {
    "random": Behaviour(None, noise=0, uniform_share=1, rows=200_000),
    "medium": Behaviour("medium", noise=0.1, uniform_share=0, rows=200_000),
    "expert": Behaviour("expert", noise=0.03, uniform_share=0, rows=200_000),
    "imperfect": Behaviour("expert", noise=0.3, uniform_share=0.3, rows=100_000),
    # The BCQ paper's four batches. The trained agent is that of `ddpg-concurrent` with as many rows.
    "ddpg-final": Behaviour(LEARNING_DDPG, noise=0.5, uniform_share=0, rows=1_000_000),
    "ddpg-concurrent": Behaviour(LEARNING_DDPG, noise=0.1, uniform_share=0, rows=1_000_000),
    "ddpg-imitation": Behaviour(TRAINED_DDPG, noise=0, uniform_share=0, rows=1_000_000),
    "ddpg-imperfect": Behaviour(TRAINED_DDPG, noise=0.3, uniform_share=0.3, rows=1_000_000),
}


def weights_path(task: str, policy: str, folder: Path = WEIGHTS) -> Path:
    return folder / f"{task}-{policy}.npz"
