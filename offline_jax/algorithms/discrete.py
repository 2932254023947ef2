"""What the algorithms for discrete actions share. A network gives a number for every action at once."""

import jax
import jax.numpy as jnp
from jax import Array

from offline_jax.algorithms import common
from offline_jax.algorithms.common import Hyper, Params
from offline_jax.batch import Batch


def init_table(key: Array, example: Batch, hyper: Hyper) -> Params:
    return common.init_network(hyper.network(example.actions.shape[-1]), key, example.observations)


def table(params: Params, observations: Array, hyper: Hyper) -> Array:
    """[rows, actions]"""
    return common.apply(hyper.network(common.output_size(params)), params, observations)


def pick(values: Array, one_hot: Array) -> Array:
    return jnp.sum(values * one_hot, axis=-1)


def double_q_target(target_critic: Params, batch: Batch, next_actions: Array, hyper: Hyper) -> Array:
    """y = r + gamma Q'(s', a'), where the policy has chosen a' by the online critic."""
    next_q = table(target_critic, batch.next_observations, hyper)
    return common.bellman_target(batch, pick(next_q, jax.nn.one_hot(next_actions, next_q.shape[-1])), hyper)


def log_likelihood(behaviour: Params, batch: Batch, hyper: Hyper) -> Array:
    """log pi_b(a|s) for each row."""
    return pick(jax.nn.log_softmax(table(behaviour, batch.observations, hyper)), batch.actions)
