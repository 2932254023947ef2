"""Discrete BCQ (Fujimoto, Conti, Ghavamzadeh and Pineau 2019, arXiv 1910.01708).

Double Q-learning over the actions that a model of the data finds likely enough.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from offline_jax.algorithms import bcq, common, discrete
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch

Hyper, BATCH_SIZE, SAMPLER = bcq.Hyper, bcq.BATCH_SIZE, bcq.SAMPLER
METRICS = (*common.CRITIC_METRICS, "cross_entropy")
NEEDS = ()


class State(struct.PyTreeNode):
    critic: Trainable
    behaviour: Trainable  # G, the logits of pi_b
    target_critic: Params


def init(key: Array, example: Batch, hyper: bcq.Hyper) -> State:
    critic_key, behaviour_key = jax.random.split(key)
    critic, behaviour = (
        discrete.init_critic(critic_key, example, hyper),
        common.init_actor(behaviour_key, example, hyper),
    )
    return State(Trainable.create(critic), Trainable.create(behaviour), critic)


def update(state: State, batch: Batch, key: Array, hyper: bcq.Hyper, step: Array) -> tuple[State, Metrics]:
    next_actions = act(policy_params(state), batch.next_observations, hyper)
    target = discrete.double_q_target(state.target_critic, batch, next_actions, hyper)
    critic, critic_metrics = state.critic.descend(discrete.critic_loss, hyper.critic_rate, batch, target, hyper)
    behaviour, behaviour_metrics = state.behaviour.descend(discrete.behaviour_loss, hyper.actor_rate, batch, hyper)
    target_critic = common.polyak(state.target_critic, critic, hyper)
    return State(critic, behaviour, target_critic), critic_metrics | behaviour_metrics


def policy_params(state: State) -> Params:
    return {"critic": state.critic.params, "behaviour": state.behaviour.params}


def act(params: Params, observations: Array, hyper: bcq.Hyper) -> Array:
    """argmax Q(s, a) over the actions with G(a|s) / max G(.|s) >= tau."""
    logits = common.outputs(params["behaviour"], observations, hyper)
    is_likely = jnp.exp(logits - logits.max(axis=-1, keepdims=True)) >= hyper.likelihood_threshold
    q = common.state_values(params["critic"], observations, hyper)
    return jnp.where(is_likely, q, -jnp.inf).argmax(axis=-1)


value = discrete.value
