"""The BCQ paper's uncertainty baseline (arXiv 1812.02900): the actor goes where an ensemble of critics agrees."""

import jax.numpy as jnp
from jax import Array

from offline_jax.algorithms import common, ddpg, deterministic
from offline_jax.algorithms.common import Metrics, Params
from offline_jax.algorithms.deterministic import State
from offline_jax.batch import Batch
from offline_jax.settings import static

BATCH_SIZE, SAMPLER, METRICS, NEEDS = ddpg.BATCH_SIZE, ddpg.SAMPLER, ddpg.METRICS, ddpg.NEEDS
LEAST_VARIANCE = 1e-12  # the square root has no slope at 0


class Hyper(ddpg.Hyper):
    num_critics: int = static(4, low=2, high=100)  # the paper tries 4 and 10


def init(key: Array, example: Batch, hyper: Hyper) -> State:
    return deterministic.init(key, example, hyper, hyper.num_critics)


def actor_loss(actions: Array, critics: Params, batch: Batch, hyper: Hyper) -> Array:
    """The standard deviation over j of Q_j(s, pi(s))."""
    q = common.q_values(critics, batch.observations, actions, hyper)
    return jnp.sqrt(q.var(axis=0) + LEAST_VARIANCE).mean()


def update(state: State, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[State, Metrics]:
    target = deterministic.separate_targets(state, batch, hyper)
    state, metrics = deterministic.step_critics(state, batch, target, hyper)
    return deterministic.step_actor(state, batch, actor_loss, hyper), metrics


policy_params, act, value = deterministic.policy_params, deterministic.act, common.mean_q
