"""The BCQ paper's DQN baseline (arXiv 1812.02900): each dimension of the action is discretised on its own."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from offline_jax.algorithms import common, discrete
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch
from offline_jax.settings import static, traced

BATCH_SIZE = 100
SAMPLER = "uniform"
METRICS = common.CRITIC_METRICS
NEEDS = ()


class Hyper(common.Hyper):
    hidden_sizes: tuple[int, ...] = common.hidden_sizes_setting((400, 300))
    num_levels: int = static(10, low=2, high=1_000)  # of each dimension, evenly spaced from bound to bound
    critic_rate: float = traced(1e-3)  # Adam's step size


class State(struct.PyTreeNode):
    critic: Trainable
    target_critic: Params


def init(key: Array, example: Batch, hyper: Hyper) -> State:
    critic = common.init_state_critic(key, example, hyper, hyper.num_levels * example.actions.shape[-1])
    return State(Trainable.create(critic), critic)


def tables(critic: Params, observations: Array, hyper: Hyper) -> Array:
    """[rows, dimensions, levels]"""
    dimensions = common.output_size(critic) // hyper.num_levels
    return common.state_values(critic, observations, hyper).reshape(-1, dimensions, hyper.num_levels)


def q_by_dimension(critic: Params, observations: Array, actions: Array, hyper: Hyper) -> Array:
    """[dimensions, rows], at each dimension's nearest level."""
    levels = jnp.round((actions + 1) / 2 * (hyper.num_levels - 1)).astype(jnp.int32)
    return discrete.pick(tables(critic, observations, hyper), jax.nn.one_hot(levels, hyper.num_levels)).T


def backup(target_critic: Params, batch: Batch, hyper: Hyper) -> Array:
    """y = r + gamma mean_d max_level Q'_d(s', level), for every dimension d."""
    next_values = tables(target_critic, batch.next_observations, hyper).max(axis=-1).mean(axis=-1)
    return common.bellman_target(batch, next_values, hyper)


def critic_loss(critic: Params, batch: Batch, target: Array, hyper: Hyper) -> tuple[Array, Metrics]:
    errors, metrics = common.bellman_errors(q_by_dimension(critic, batch.observations, batch.actions, hyper), target)
    return errors.mean(), metrics


def update(state: State, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[State, Metrics]:
    target = backup(state.target_critic, batch, hyper)
    critic, metrics = state.critic.descend(critic_loss, hyper.critic_rate, batch, target, hyper)
    return State(critic, common.polyak(state.target_critic, critic, hyper)), metrics


def value(state: State, observations: Array, actions: Array, hyper: Hyper) -> Array:
    return q_by_dimension(state.critic.params, observations, actions, hyper).mean(axis=0)


def policy_params(state: State) -> Params:
    return {"critic": state.critic.params}


def act(params: Params, observations: Array, hyper: Hyper) -> Array:
    levels = tables(params["critic"], observations, hyper).argmax(axis=-1)
    return 2 * levels.astype(jnp.float32) / (hyper.num_levels - 1) - 1
