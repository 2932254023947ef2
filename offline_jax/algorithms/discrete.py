"""What the algorithms for discrete actions share. A network gives a number for every action at once."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from offline_jax.algorithms import common
from offline_jax.algorithms.common import Hyper, Metrics, Params
from offline_jax.batch import Batch


def init_critic(key: Array, example: Batch, hyper: Hyper) -> Params:
    return common.init_state_critic(key, example, hyper, example.actions.shape[-1])


def pick(values: Array, one_hot: Array) -> Array:
    return jnp.sum(values * one_hot, axis=-1)


def double_q_target(target_critic: Params, batch: Batch, next_actions: Array, hyper: Hyper) -> Array:
    """y = r + gamma Q'(s', a'), where the policy has chosen a' by the online critic."""
    next_q = common.state_values(target_critic, batch.next_observations, hyper)
    return common.bellman_target(batch, pick(next_q, jax.nn.one_hot(next_actions, next_q.shape[-1])), hyper)


def log_likelihood(behaviour: Params, batch: Batch, hyper: Hyper) -> Array:
    """log pi_b(a|s) for each row."""
    return pick(jax.nn.log_softmax(common.outputs(behaviour, batch.observations, hyper)), batch.actions)


def behaviour_loss(behaviour: Params, batch: Batch, hyper: Hyper) -> tuple[Array, Metrics]:
    loss = -log_likelihood(behaviour, batch, hyper).mean()
    return loss, {"cross_entropy": loss}


def critic_loss(critic: Params, batch: Batch, target: Array, hyper: Hyper) -> tuple[Array, Metrics]:
    """The squared error. The papers' Huber loss would not find the mean of rewards that are not clipped."""
    q = pick(common.state_values(critic, batch.observations, hyper), batch.actions)
    errors, metrics = common.bellman_errors(q, target)
    return errors.mean(), metrics


def value(state: Any, observations: Array, actions: Array, hyper: Hyper) -> Array:
    """Q(s, a), for a state that has a `critic`."""
    return pick(common.state_values(state.critic.params, observations, hyper), actions)
