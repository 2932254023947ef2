"""Implicit Q-learning (Kostrikov, Nair and Levine 2021, arXiv 2110.06169). It never asks Q about an unlogged action."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from offline_jax.algorithms import common, deterministic
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch
from offline_jax.networks.gaussian import LOG_STD_RANGE
from offline_jax.settings import traced

BATCH_SIZE = 256
SAMPLER = "uniform"
METRICS = (*common.CRITIC_METRICS, "advantage")
NEEDS = ()


class Hyper(common.Hyper):
    expectile: float = traced(0.7, high=1)  # tau
    inverse_temperature: float = traced(3.0)  # beta, on advantages in scaled rewards
    max_weight: float = traced(100.0)  # of a row in the actor's loss
    value_rate: float = traced(3e-4)  # Adam's step sizes
    critic_rate: float = traced(3e-4)
    actor_rate: float = traced(3e-4)


class State(struct.PyTreeNode):
    critics: Trainable
    state_value: Trainable  # V
    actor: Trainable  # a Gaussian: a network for its mean, and one log standard deviation for each action
    target_critics: Params


def init(key: Array, example: Batch, hyper: Hyper) -> State:
    critic_key, value_key, actor_key = jax.random.split(key, 3)
    critics = common.init_critics(critic_key, example, hyper)
    state_value = common.init_state_critic(value_key, example, hyper, size=1)
    actor = {"mean": common.init_actor(actor_key, example, hyper), "log_std": jnp.zeros(example.actions.shape[-1])}
    return State(Trainable.create(critics), Trainable.create(state_value), Trainable.create(actor), critics)


def value_loss(state_value: Params, batch: Batch, q: Array, hyper: Hyper) -> tuple[Array, Array]:
    """|tau - 1(u < 0)| u^2, and the advantage u = Q'(s, a) - V(s)."""
    advantages = q - common.state_values(state_value, batch.observations, hyper)[:, 0]
    return jnp.mean(jnp.where(advantages < 0, 1 - hyper.expectile, hyper.expectile) * advantages**2), advantages


def actor_loss(actor: Params, batch: Batch, advantages: Array, hyper: Hyper) -> tuple[Array, None]:
    """-min(exp(beta u), limit) log pi(a|s), less a constant."""
    weights = jnp.minimum(jnp.exp(hyper.inverse_temperature * advantages), hyper.max_weight)
    mean, log_std = (
        deterministic.policy(actor["mean"], batch.observations, hyper),
        actor["log_std"].clip(*LOG_STD_RANGE),
    )
    surprises = jnp.sum(0.5 * ((batch.actions - mean) * jnp.exp(-log_std)) ** 2 + log_std, axis=-1)
    return jnp.mean(weights * surprises), None


def update(state: State, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[State, Metrics]:
    q = common.q_values(state.target_critics, batch.observations, batch.actions, hyper).min(axis=0)
    # The authors' code gives the actor the advantages of V after its step, which costs one more pass.
    state_value, advantages = state.state_value.descend(value_loss, hyper.value_rate, batch, q, hyper)
    actor, _ = state.actor.descend(actor_loss, hyper.actor_rate, batch, advantages, hyper)
    next_values = common.state_values(state_value.params, batch.next_observations, hyper)[:, 0]
    target = common.bellman_target(batch, next_values, hyper)
    critics, metrics = state.critics.descend(common.critic_loss, hyper.critic_rate, batch, target, hyper)
    state = State(critics, state_value, actor, common.polyak(state.target_critics, critics, hyper))
    return state, metrics | {"advantage": advantages.mean()}


def policy_params(state: State) -> Params:
    return {"actor": state.actor.params["mean"]}


act, value = deterministic.act, common.mean_q
