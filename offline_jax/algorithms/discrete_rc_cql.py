"""Reduced-conservativeness CQL for discrete actions: discrete CQL with `rc_cql`'s weights on each row."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from offline_jax.algorithms import common, discrete, discrete_cql, rc_cql
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch

Hyper, BATCH_SIZE, SAMPLER = rc_cql.Hyper, rc_cql.BATCH_SIZE, rc_cql.SAMPLER
METRICS = (*discrete_cql.METRICS, "delta")
NEEDS = ("clusters",)


class State(struct.PyTreeNode):
    cql: discrete_cql.State
    behaviour: Trainable  # the logits of pi_b


def init(key: Array, example: Batch, hyper: rc_cql.Hyper) -> State:
    behaviour = common.init_actor(jax.random.fold_in(key, 2), example, hyper)
    return State(discrete_cql.init(key, example, hyper), Trainable.create(behaviour))


def chi_square(state: State, observations: Array, hyper: rc_cql.Hyper) -> Array:
    """sum_a pi^2 / pi_b - 1, where pi is the softmax of Q, which is the policy that the penalty pushes down."""
    log_policy = jax.nn.log_softmax(common.state_values(state.cql.critic.params, observations, hyper))
    log_behaviour = jax.nn.log_softmax(common.outputs(state.behaviour.params, observations, hyper))
    return jnp.expm1(jax.nn.logsumexp(2 * log_policy - log_behaviour, axis=-1))


def update(state: State, batch: Batch, key: Array, hyper: rc_cql.Hyper, step: Array) -> tuple[State, Metrics]:
    rows = rc_cql.row_weights(batch, chi_square(state, batch.observations, hyper), hyper)
    behaviour = rc_cql.fit_behaviour(state.behaviour, discrete.log_likelihood, batch, rows, hyper)
    inner, metrics = discrete_cql.weighted_update(state.cql, batch, rows, hyper)
    return State(inner, behaviour), metrics | {"delta": rows.delta.mean()}


def value(state: State, observations: Array, actions: Array, hyper: rc_cql.Hyper) -> Array:
    return discrete.value(state.cql, observations, actions, hyper)


def policy_params(state: State) -> Params:
    return discrete_cql.policy_params(state.cql)


act = discrete_cql.act
