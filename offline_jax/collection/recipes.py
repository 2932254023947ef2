"""The built-in datasets, `builtin/TASK/BEHAVIOUR[-ROWS]-v0`, which are rolled out on first use."""

import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np
from filelock import FileLock
from minari.storage import get_dataset_path

from offline_jax.collection.behaviours import BEHAVIOURS, ENVS, LEARNING_DDPG, TASKS, TRAINED_DDPG, weights_path
from offline_jax.collection.ddpg_runs import run_ddpg
from offline_jax.console import progress_bar
from offline_jax.data.dataset import Episode
from offline_jax.data.minari_writer import write_minari
from offline_jax.deployment.policy import Policy, load_policy
from offline_jax.errors import InputError
from offline_jax.evaluation.rollouts import roll_out

NAMESPACE = "builtin/"
MAX_ROWS = 10_000_000
NUM_ENVS = 16
AGENT_FILE = "agent.npz"  # in the folder of a DDPG run's dataset


class Recipe(NamedTuple):
    task: str
    behaviour: str
    rows: int  # at least so many, in whole episodes

    @classmethod
    def parse(cls, dataset_id: str) -> Self:
        match = re.fullmatch(NAMESPACE + r"(\w+)/([a-z-]+)(?:-([1-9]\d*))?-v0", dataset_id)
        is_known = match and match[1] in TASKS and match[2] in BEHAVIOURS
        if not match or not (is_known or match.group(1, 2) == ("pendulum", "random")):
            names = f"{{{','.join(TASKS)}}}/{{{','.join(BEHAVIOURS)}}}"
            raise InputError(f"The built-in datasets are {NAMESPACE}{names}[-ROWS]-v0, and pendulum/random.")
        rows = int(match[3] or BEHAVIOURS[match[2]].rows)
        if rows > MAX_ROWS:
            raise InputError(f"A built-in dataset has at most {MAX_ROWS:,} rows.")
        return cls(match[1], match[2], rows)

    def episodes(self) -> Iterator[Episode]:
        """The same episodes every time, up to the simulator's and the processor's rounding."""
        behaviour = BEHAVIOURS[self.behaviour]
        envs = [gymnasium.make(ENVS[self.task]) for _ in range(NUM_ENVS)]
        rng = np.random.default_rng(zlib.crc32(f"{self.task}/{self.behaviour}".encode()))
        space: Any = envs[0].action_space
        actor = behaviour.actor(self._policy(), space.high.size, rng, float(space.high.max()))
        rows = 0
        with progress_bar(f"Collecting {self.task} {self.behaviour}", self.rows, "steps") as bar:
            while True:
                for episode in roll_out(envs, actor, rng.integers(2**31, size=NUM_ENVS).tolist()):
                    yield episode
                    bar.update(min(len(episode.rewards), self.rows - rows))
                    rows += len(episode.rewards)
                    if rows >= self.rows:
                        return

    def _policy(self) -> Policy | None:
        name = BEHAVIOURS[self.behaviour].policy
        if name != TRAINED_DDPG:
            return load_policy(weights_path(self.task, name)) if name else None
        run = f"{NAMESPACE}{self.task}/ddpg-concurrent-{self.rows}-v0"
        ensure_collected(run)
        return load_policy(get_dataset_path(run) / AGENT_FILE)


def ensure_collected(dataset_id: str) -> None:
    """Rolls a recipe out under Minari's root, unless it is there already."""
    recipe, folder = Recipe.parse(dataset_id), get_dataset_path(dataset_id)
    if (folder / "data").exists():
        return
    # Runs that start together wait for one collection.
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if not (folder / "data").exists():
            _collect(dataset_id, recipe)


def _collect(dataset_id: str, recipe: Recipe) -> None:
    env_id, behaviour = ENVS[recipe.task], BEHAVIOURS[recipe.behaviour]
    episodes, files = recipe.episodes(), {}
    if behaviour.policy == LEARNING_DDPG:
        log, agent = run_ddpg(env_id, recipe.rows, behaviour.noise)
        episodes, files = log.episodes(), {AGENT_FILE: agent.save}
    env, description = gymnasium.make(env_id), f"Collected by offline_jax with {behaviour}."
    write_minari(dataset_id, episodes, (env.observation_space, env.action_space), env.spec, description, files)
