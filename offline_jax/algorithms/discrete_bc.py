"""Behaviour cloning of discrete actions: the likeliest one under a classifier."""

from jax import Array

from offline_jax.algorithms import bc, common, discrete
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch

Hyper, BATCH_SIZE, SAMPLER, NEEDS = bc.Hyper, bc.BATCH_SIZE, bc.SAMPLER, bc.NEEDS
METRICS = ("cross_entropy",)
init, policy_params = bc.init, bc.policy_params


def update(state: Trainable, batch: Batch, key: Array, hyper: bc.Hyper, step: Array) -> tuple[Trainable, Metrics]:
    return state.descend(discrete.behaviour_loss, hyper.actor_rate, batch, hyper)


def act(params: Params, observations: Array, hyper: bc.Hyper) -> Array:
    return common.outputs(params["actor"], observations, hyper).argmax(axis=-1)
