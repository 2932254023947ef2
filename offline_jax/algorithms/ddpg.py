"""DDPG (Lillicrap et al. 2016, arXiv 1509.02971). Nothing ties it to the data, so offline it is a baseline."""

from jax import Array

from offline_jax.algorithms import common, deterministic
from offline_jax.algorithms.common import Metrics, Params
from offline_jax.algorithms.deterministic import State
from offline_jax.batch import Batch

BATCH_SIZE = 100
SAMPLER = "uniform"
METRICS = common.CRITIC_METRICS
NEEDS = ()


class Hyper(deterministic.Hyper):
    hidden_sizes: tuple[int, ...] = common.hidden_sizes_setting((400, 300))


def init(key: Array, example: Batch, hyper: Hyper) -> State:
    return deterministic.init(key, example, hyper, num_critics=1)


def actor_loss(actions: Array, critics: Params, batch: Batch, hyper: Hyper) -> Array:
    """-Q(s, pi(s))"""
    return -common.q_value(critics[0], batch.observations, actions, hyper).mean()


def update(state: State, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[State, Metrics]:
    target = deterministic.separate_targets(state, batch, hyper)
    state, metrics = deterministic.step_critics(state, batch, target, hyper)
    return deterministic.step_actor(state, batch, actor_loss, hyper), metrics


policy_params, act, value = deterministic.policy_params, deterministic.act, common.mean_q
