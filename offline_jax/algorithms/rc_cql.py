"""Reduced-conservativeness CQL (Zhang et al. 2021, arXiv 2103.00098): CQL with weights on each row.

The paper names four parts. The clustering and the resampling happen in the sampler, and the rest
here. `docs/imbalanced-data.md` says which formulas are the paper's and which are ours.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from offline_jax.algorithms import common, cql
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch
from offline_jax.settings import static, traced

BATCH_SIZE = cql.BATCH_SIZE
SAMPLER = "cluster"
METRICS = (*cql.METRICS, "delta")
NEEDS = ("clusters",)


class Hyper(cql.Hyper):
    reweight: bool = static(True)  # weigh each row's losses by n_c^-r
    reweight_power: float = traced(0.5, high=4)  # r
    rare_penalty: bool = static(True)  # multiply w by (mean n / n_c(s))^eta
    rare_penalty_power: float = traced(0.5, high=4)  # eta
    rare_penalty_limit: float = traced(4.0, low=1)  # that factor stays between this and its inverse
    # The penalty's data term is (1 + delta) Q, with delta = min(chi2(pi || pi_b), Delta).
    # "constant" is the ablation's control: delta = Delta everywhere, a mere bonus for surviving.
    tighter_bound: str = static("on", choices=("on", "off", "constant"))
    max_delta: float = traced(0.2)  # Delta
    delta_scale: float = traced(1.0, high=1)  # multiplies chi2, which at full size is above any safe Delta
    behaviour_rate: float = traced(3e-4)  # Adam's step size for pi_b


class State(struct.PyTreeNode):
    cql: cql.State
    behaviour: Trainable  # pi_b


def init(key: Array, example: Batch, hyper: Hyper) -> State:
    behaviour = common.init_actor(jax.random.fold_in(key, 2), example, hyper, outputs_per_action=2)
    return State(cql.init(key, example, hyper), Trainable.create(behaviour))


def loss_weights(batch: Batch, hyper: Hyper) -> Array:
    """n_c^-r, scaled to a mean of 1 over the batch."""
    weights = batch.extras["cluster_size"] ** -hyper.reweight_power
    return weights / weights.mean()


def penalty_factors(batch: Batch, hyper: Hyper) -> Array:
    """By the state's cluster alone: a factor that knew the logged action would reward rare actions."""
    factors = batch.extras["state_cluster_size"] ** -hyper.rare_penalty_power
    return jnp.clip(factors, 1 / hyper.rare_penalty_limit, hyper.rare_penalty_limit)


def row_weights(batch: Batch, chi_square: Array, hyper: Hyper) -> cql.RowWeights:
    """The compiler drops what a part that is switched off would have needed."""
    rows = cql.equal_weights(batch)
    if hyper.reweight:
        rows = rows._replace(loss=loss_weights(batch, hyper))
    if hyper.rare_penalty:
        rows = rows._replace(penalty=penalty_factors(batch, hyper))
    if hyper.tighter_bound == "on":
        rows = rows._replace(delta=jnp.minimum(hyper.delta_scale * chi_square, hyper.max_delta))
    elif hyper.tighter_bound == "constant":
        rows = rows._replace(delta=jnp.full_like(rows.delta, hyper.max_delta))
    return rows


def behaviour_loss(
    behaviour: Params, log_likelihood: Callable[..., Array], batch: Batch, weights: Array, hyper: Hyper
) -> tuple[Array, None]:
    """-log pi_b(a|s), on the rows and with the weights that the critics see."""
    return -jnp.mean(weights * log_likelihood(behaviour, batch, hyper)), None


def fit_behaviour(
    behaviour: Trainable, log_likelihood: Callable[..., Array], batch: Batch, rows: cql.RowWeights, hyper: Hyper
) -> Trainable:
    if hyper.tighter_bound != "on":
        return behaviour
    return behaviour.descend(behaviour_loss, hyper.behaviour_rate, log_likelihood, batch, rows.loss, hyper)[0]


def log_likelihood(behaviour: Params, batch: Batch, hyper: Hyper) -> Array:
    return cql.distribution(behaviour, batch.observations, hyper).log_density(batch.actions)


def chi_square(state: State, observations: Array, hyper: Hyper) -> Array:
    """chi2(pi || pi_b)(s)"""
    policy = cql.distribution(state.cql.actor.params, observations, hyper)
    return policy.chi_square(cql.distribution(state.behaviour.params, observations, hyper))


def update(state: State, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[State, Metrics]:
    batch = cql.with_margin(batch, hyper)
    rows = row_weights(batch, chi_square(state, batch.observations, hyper), hyper)
    behaviour = fit_behaviour(state.behaviour, log_likelihood, batch, rows, hyper)
    inner, metrics = cql.weighted_update(state.cql, batch, rows, key, hyper, step)
    return State(inner, behaviour), metrics | {"delta": rows.delta.mean()}


def value(state: State, observations: Array, actions: Array, hyper: Hyper) -> Array:
    return cql.value(state.cql, observations, actions, hyper)


def policy_params(state: State) -> Params:
    return cql.policy_params(state.cql)


act = cql.act
