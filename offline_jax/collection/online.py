"""Online soft actor-critic, which is CQL without the penalty, on the offline buffer and loop."""

from collections.abc import Iterator

import gymnasium
import jax
import numpy as np
from jax import Array

from offline_jax import backend
from offline_jax.algorithms import cql, get_algorithm
from offline_jax.algorithms.common import Params
from offline_jax.batch import Transitions
from offline_jax.data.layout import Layout
from offline_jax.data.replay_buffer import ReplayBuffer
from offline_jax.data.scaling import Scaling
from offline_jax.deployment.policy import Policy
from offline_jax.training.learner import Learner

SAC = cql.Hyper(
    num_actions=0, backup_entropy=True, action_margin=1.0, critic_rate=7e-4, actor_rate=7e-4, target_rate=0.01
)
NUM_ENVS = 4
BLOCK = 100  # so many steps in the environments, then as many updates


def train_online(
    env_id: str, steps: int, seed: int, every: int = 5_000, random_steps: int = 10_000, hyper: cql.Hyper = SAC
) -> Iterator[tuple[int, Policy]]:
    """Yields the number of steps taken and the policy, once in `every` steps (a multiple of 100)."""
    envs = gymnasium.vector.SyncVectorEnv(
        [lambda: gymnasium.make(env_id)] * NUM_ENVS, autoreset_mode=gymnasium.vector.AutoresetMode.DISABLED
    )
    space = envs.single_action_space
    assert isinstance(space, gymnasium.spaces.Box)
    observations: np.ndarray = envs.reset(seed=seed * NUM_ENVS)[0]
    layout = Layout.of(observations, leading_axes=1)
    # The first rows say nothing of a good policy's states, so nothing is fitted to them.
    scaling = Scaling.identity(layout.size, (space.low, space.high))
    buffer = ReplayBuffer.empty(steps, scaling)
    hyper = hyper.replace(bfloat16=backend.gains_from_bfloat16())
    learner = Learner(get_algorithm("cql"), [hyper], [seed], buffer, cql.BATCH_SIZE)
    rng = np.random.default_rng(seed)

    while len(buffer) + BLOCK <= steps:
        params = learner.policy_params()[0]
        on_device = jax.device_put((params["actor"], hyper))
        for _ in range(BLOCK // NUM_ENVS):
            shape = NUM_ENVS, len(space.low)
            if len(buffer) < random_steps:
                scaled = rng.uniform(-1, 1, shape)
            else:
                scaled = np.asarray(_explore(*on_device, observations, rng.standard_normal(shape)))
            actions = scaling.unscale_actions(scaled).astype(space.dtype)
            next_observations, rewards, terminated, truncated, _ = envs.step(actions)
            buffer.add(Transitions(observations, actions, rewards, next_observations, terminated, {}))
            ended = terminated | truncated
            observations = envs.reset(options={"reset_mask": ended})[0] if ended.any() else next_observations
        if len(buffer) >= random_steps:
            learner.advance(BLOCK)
        if len(buffer) % every == 0:
            yield len(buffer), Policy("cql", hyper, learner.policy_params()[0], scaling, layout, learner.step)


@jax.jit
def _explore(actor: Params, hyper: cql.Hyper, observations: Array, noise: Array) -> Array:
    return cql.distribution(actor, observations, hyper).sample(noise)[0] / hyper.action_margin
