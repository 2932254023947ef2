"""Discrete BCQ (Fujimoto, Conti, Ghavamzadeh and Pineau 2019, arXiv 1910.01708).

Double Q-learning over the actions that a model of the data finds likely enough.
"""

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from offline_jax.algorithms import bcq, common, discrete
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch

Hyper, BATCH_SIZE, SAMPLER = bcq.Hyper, bcq.BATCH_SIZE, bcq.SAMPLER
METRICS = (*common.CRITIC_METRICS, "cross_entropy")
USES_CLUSTERS = False


class State(struct.PyTreeNode):
    critic: Trainable
    behaviour: Trainable  # G, the logits of pi_b
    target_critic: Params


def init(key: Array, example: Batch, hyper: bcq.Hyper) -> State:
    critic, behaviour = (discrete.init_table(own, example, hyper) for own in jax.random.split(key))
    return State(Trainable.create(critic), Trainable.create(behaviour), critic)


def critic_loss(critic: Params, batch: Batch, target: Array, hyper: bcq.Hyper) -> tuple[Array, Metrics]:
    """The squared error. The paper's Huber loss would not find the mean of rewards that are not clipped."""
    q = discrete.pick(discrete.table(critic, batch.observations, hyper), batch.actions)
    errors, metrics = common.bellman_errors(q, target)
    return errors.mean(), metrics


def behaviour_loss(behaviour: Params, batch: Batch, hyper: bcq.Hyper) -> tuple[Array, Metrics]:
    loss = -discrete.log_likelihood(behaviour, batch, hyper).mean()
    return loss, {"cross_entropy": loss}


def update(state: State, batch: Batch, key: Array, hyper: bcq.Hyper, step: Array) -> tuple[State, Metrics]:
    next_actions = act(policy_params(state), batch.next_observations, hyper)
    target = discrete.double_q_target(state.target_critic, batch, next_actions, hyper)
    critic, critic_metrics = state.critic.descend(critic_loss, hyper.critic_rate, batch, target, hyper)
    behaviour, behaviour_metrics = state.behaviour.descend(behaviour_loss, hyper.actor_rate, batch, hyper)
    target_critic = optax.incremental_update(critic.params, state.target_critic, hyper.target_rate)
    return State(critic, behaviour, target_critic), critic_metrics | behaviour_metrics


def policy_params(state: State) -> Params:
    return {"critic": state.critic.params, "behaviour": state.behaviour.params}


def act(params: Params, observations: Array, hyper: bcq.Hyper) -> Array:
    """argmax Q(s, a) over the actions with G(a|s) / max G(.|s) >= tau."""
    logits = discrete.table(params["behaviour"], observations, hyper)
    is_likely = jnp.exp(logits - logits.max(axis=-1, keepdims=True)) >= hyper.likelihood_threshold
    return jnp.where(is_likely, discrete.table(params["critic"], observations, hyper), -jnp.inf).argmax(axis=-1)
