"""Discrete CQL (Kumar et al. 2020, arXiv 2006.04779): double Q-learning, with the penalty summed over all actions."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from offline_jax.algorithms import common, cql, discrete
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch

Hyper, BATCH_SIZE, SAMPLER = cql.Hyper, cql.BATCH_SIZE, cql.SAMPLER
METRICS = (*common.CRITIC_METRICS, "gap", "weight")
NEEDS = ()


class State(struct.PyTreeNode):
    critic: Trainable
    log_multiplier: Trainable
    target_critic: Params


def init(key: Array, example: Batch, hyper: cql.Hyper) -> State:
    critic = discrete.init_critic(key, example, hyper)
    return State(Trainable.create(critic), Trainable.create(jnp.zeros(())), critic)


def critic_loss(
    critic: Params, batch: Batch, rows: cql.RowWeights, target: Array, weight: Array, hyper: cql.Hyper
) -> tuple[Array, Metrics]:
    q = common.state_values(critic, batch.observations, hyper)[None]
    return cql.penalised_loss(discrete.pick(q, batch.actions), jax.nn.logsumexp(q, axis=-1), rows, target, weight)


def update(state: State, batch: Batch, key: Array, hyper: cql.Hyper, step: Array) -> tuple[State, Metrics]:
    return weighted_update(state, batch, cql.equal_weights(batch), hyper)


def weighted_update(state: State, batch: Batch, rows: cql.RowWeights, hyper: cql.Hyper) -> tuple[State, Metrics]:
    next_actions = act(policy_params(state), batch.next_observations, hyper)
    target = discrete.double_q_target(state.target_critic, batch, next_actions, hyper)
    weight = cql.penalty_weight(state.log_multiplier, hyper)
    critic, metrics = state.critic.descend(critic_loss, hyper.critic_rate, batch, rows, target, weight, hyper)
    log_multiplier = cql.tune_multiplier(state.log_multiplier, metrics["gap"], hyper)
    target_critic = common.polyak(state.target_critic, critic, hyper)
    return State(critic, log_multiplier, target_critic), metrics | {"weight": weight}


def policy_params(state: State) -> Params:
    return {"critic": state.critic.params}


def act(params: Params, observations: Array, hyper: cql.Hyper) -> Array:
    return common.state_values(params["critic"], observations, hyper).argmax(axis=-1)


value = discrete.value
