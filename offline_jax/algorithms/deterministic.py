"""What DDPG and its descendants share: a deterministic actor, critics, and a target network for each."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from offline_jax.algorithms import common
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch
from offline_jax.settings import traced

ActorLoss = Callable[..., Array]  # (the actor's actions, critics, batch, hyper) -> a number


class Hyper(common.Hyper):
    critic_rate: float = traced(1e-3)  # Adam's step sizes
    actor_rate: float = traced(1e-3)


class State(struct.PyTreeNode):
    critics: Trainable
    actor: Trainable
    target_critics: Params
    target_actor: Params


def init(key: Array, example: Batch, hyper: Hyper, num_critics: int) -> State:
    critic_key, actor_key = jax.random.split(key)
    critics = common.init_critics(critic_key, example, hyper, num_critics)
    actor = common.init_actor(actor_key, example, hyper)
    return State(Trainable.create(critics), Trainable.create(actor), critics, actor)


def policy(actor: Params, observations: Array, hyper: common.Hyper) -> Array:
    return jnp.tanh(common.outputs(actor, observations, hyper))


def squared_distances(actions: Array, logged: Array) -> Array:
    """|a - a_data|^2 for each row."""
    return jnp.square(actions - logged).sum(axis=-1)


def separate_targets(state: State, batch: Batch, hyper: Hyper) -> Array:
    """y_j = r + gamma Q'_j(s', pi'(s')) for each critic j."""
    actions = policy(state.target_actor, batch.next_observations, hyper)
    next_values = common.q_values(state.target_critics, batch.next_observations, actions, hyper)
    return common.bellman_target(batch, next_values, hyper)


def step_critics(state: State, batch: Batch, target: Array, hyper: Hyper) -> tuple[State, Metrics]:
    critics, metrics = state.critics.descend(common.critic_loss, hyper.critic_rate, batch, target, hyper)
    return state.replace(critics=critics), metrics


def step_actor(state: State, batch: Batch, actor_loss: ActorLoss, hyper: Hyper) -> State:
    """The target networks follow too."""

    def loss(actor: Params) -> tuple[Array, None]:
        return actor_loss(policy(actor, batch.observations, hyper), state.critics.params, batch, hyper), None

    actor, _ = state.actor.descend(loss, hyper.actor_rate)
    return state.replace(
        actor=actor,
        target_critics=common.polyak(state.target_critics, state.critics, hyper),
        target_actor=common.polyak(state.target_actor, actor, hyper),
    )


def policy_params(state: State) -> Params:
    return {"actor": state.actor.params}


def act(params: Params, observations: Array, hyper: common.Hyper) -> Array:
    return policy(params["actor"], observations, hyper)
