"""The online DDPG runs behind the BCQ paper's four batches (Fujimoto, Meger and Precup 2019, arXiv 1812.02900)."""

import gymnasium
import numpy as np

from offline_jax.collection.online import BLOCK, ddpg_agent, train_online
from offline_jax.console import progress_bar
from offline_jax.data.arrays import read_arrays
from offline_jax.data.dataset import Dataset
from offline_jax.deployment.policy import Policy
from offline_jax.evaluation.rollouts import episode_returns

PAPER_STEPS, PAPER_SIZES, SHORT_RUN_SIZES = 1_000_000, (400, 300), (128, 128)
SNAPSHOTS, EPISODES_PER_SNAPSHOT = 20, 5


def run_ddpg(env_id: str, steps: int, noise: float) -> tuple[Dataset, Policy]:
    """All its transitions in order, and its best snapshot, for DDPG's last one is often far worse."""
    steps += -steps % BLOCK
    agent = ddpg_agent(noise, PAPER_SIZES if steps >= PAPER_STEPS else SHORT_RUN_SIZES)
    envs = [gymnasium.make(env_id) for _ in range(EPISODES_PER_SNAPSHOT)]
    policies, returns = [], []
    with progress_bar(f"Training DDPG on {env_id}", steps, "steps") as bar:
        for stage in train_online(env_id, steps, 0, agent, every=BLOCK * max(1, steps // BLOCK // SNAPSHOTS)):
            policies.append(stage.policy)
            returns.append(episode_returns(envs, stage.policy, stage.steps).mean())
            bar.update(stage.steps - bar.n)
    return read_arrays(stage.log, "continuous"), policies[np.argmax(returns)]
