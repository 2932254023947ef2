"""Online learning on the offline buffer and loop, for the agents that make datasets."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offline_jax import backend
from offline_jax.algorithms import cql, ddpg, get_algorithm
from offline_jax.algorithms.common import Hyper, Params
from offline_jax.batch import Transitions
from offline_jax.data.layout import Layout
from offline_jax.data.replay_buffer import ReplayBuffer
from offline_jax.data.scaling import Scaling
from offline_jax.deployment.policy import Policy
from offline_jax.training.learner import Learner

BLOCK = 100  # so many steps in the environments, then as many updates


class Agent(NamedTuple):
    algorithm: str
    hyper: Hyper
    explore: Callable[..., Array]  # (policy parameters, hyper, observations, standard normal noise) -> actions
    num_envs: int
    random_steps: int  # it acts at random for so long, and only then learns


class Stage(NamedTuple):
    steps: int
    policy: Policy
    log: dict[str, np.ndarray]  # every transition so far; with several environments they take turns


def _sample(params: Params, hyper: cql.Hyper, observations: Array, noise: Array) -> Array:
    return cql.distribution(params["actor"], observations, hyper).sample(noise)[0] / hyper.action_margin


def _add_noise(scale: float, params: Params, hyper: Hyper, observations: Array, noise: Array) -> Array:
    return jnp.clip(ddpg.act(params, observations, hyper) + scale * noise, -1, 1)


# Soft actor-critic is CQL without the penalty.
SAC = Agent(
    "cql",
    cql.Hyper(
        num_actions=0, backup_entropy=True, action_margin=1.0, critic_rate=7e-4, actor_rate=7e-4, target_rate=0.01
    ),
    _sample,
    num_envs=4,
    random_steps=10_000,
)


def ddpg_agent(noise: float, hidden_sizes: tuple[int, ...]) -> Agent:
    explore = functools.partial(_add_noise, noise)
    return Agent("ddpg", ddpg.Hyper(hidden_sizes=hidden_sizes), explore, num_envs=1, random_steps=1_000)


def train_online(env_id: str, steps: int, seed: int, agent: Agent = SAC, every: int = 5_000) -> Iterator[Stage]:
    """Yields once in `every` steps, and at the end. Both numbers are multiples of 100."""
    envs = gymnasium.vector.SyncVectorEnv(
        [lambda: gymnasium.make(env_id)] * agent.num_envs, autoreset_mode=gymnasium.vector.AutoresetMode.DISABLED
    )
    space: Any = envs.single_action_space
    observations: np.ndarray = envs.reset(seed=seed * agent.num_envs)[0]
    layout = Layout.of(observations, leading_axes=1)
    # The first rows say nothing of a good policy's states, so nothing is fitted to them.
    scaling = Scaling.identity(layout.size, (space.low, space.high))
    buffer, truncations = ReplayBuffer.empty(steps, scaling), np.zeros(steps, bool)
    algorithm, hyper = get_algorithm(agent.algorithm), agent.hyper.replace(bfloat16=backend.gains_from_bfloat16())
    learner = Learner(algorithm, [hyper], [seed], buffer, algorithm.BATCH_SIZE)
    rng, explore, shape = np.random.default_rng(seed), jax.jit(agent.explore), (agent.num_envs, len(space.low))

    while len(buffer) + BLOCK <= steps:
        on_device = jax.device_put((learner.policy_params()[0], hyper))
        for _ in range(BLOCK // agent.num_envs):
            if len(buffer) < agent.random_steps:
                scaled = rng.uniform(-1, 1, shape)
            else:
                scaled = np.asarray(explore(*on_device, observations, rng.standard_normal(shape)))
            actions = scaling.unscale_actions(scaled).astype(space.dtype)
            next_observations, rewards, terminated, truncated, _ = envs.step(actions)
            truncations[len(buffer) :][: agent.num_envs] = truncated
            buffer.add(Transitions(observations, actions, rewards, next_observations, terminated, {}))
            ended = terminated | truncated
            observations = envs.reset(options={"reset_mask": ended})[0] if ended.any() else next_observations
        if len(buffer) >= agent.random_steps:
            learner.advance(BLOCK)
        if len(buffer) % every == 0 or len(buffer) == steps:
            columns = buffer.columns._asdict() | {"truncations": truncations}
            log = {name: column[: len(buffer)] for name, column in columns.items() if name != "extras"}
            policy = Policy(agent.algorithm, hyper, learner.policy_params()[0], scaling, layout, learner.step)
            yield Stage(len(buffer), policy, log)
