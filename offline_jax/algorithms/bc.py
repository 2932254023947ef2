"""Behaviour cloning: least squares on the logged actions."""

from jax import Array

from offline_jax.algorithms import common, deterministic
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch
from offline_jax.settings import traced

BATCH_SIZE = 256
SAMPLER = "uniform"
METRICS = ("cloning_error",)
NEEDS = ()


class Hyper(common.Hyper):
    actor_rate: float = traced(1e-3)  # Adam's step size


def init(key: Array, example: Batch, hyper: Hyper) -> Trainable:
    return Trainable.create(common.init_actor(key, example, hyper))


def loss(actor: Params, batch: Batch, hyper: Hyper) -> tuple[Array, Metrics]:
    actions = deterministic.policy(actor, batch.observations, hyper)
    error = deterministic.squared_distances(actions, batch.actions).mean()
    return error, {"cloning_error": error}


def update(state: Trainable, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[Trainable, Metrics]:
    return state.descend(loss, hyper.actor_rate, batch, hyper)


def policy_params(state: Trainable) -> Params:
    return {"actor": state.params}


act = deterministic.act
