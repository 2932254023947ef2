"""Fitted Q evaluation (Le, Voloshin and Yue 2019, arXiv 1903.08738), as an algorithm for the training loop.

The critic is told how many steps are left, h, so its values compare with the returns of episodes that a time limit
ends. Any logged transition is a sample for every h. The network predicts the mean reward per discounted step,
which has the rewards' own size whatever h is:

    Q(s, a, h) = w(h) m(s, a, h),    w(h) = 1 + gamma + ... + gamma^(h - 1)
"""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from offline_jax.algorithms import common
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch
from offline_jax.settings import traced

METRICS = ("td_error",)


class Hyper(common.Hyper):
    policy: float = traced(0.0)  # its place in each row's `next_actions`
    horizon: float = traced(1.0)  # the largest h
    steps: float = traced(1.0)  # Adam's step size falls to zero over these
    rate: float = traced(2e-3)
    mean_reward: float = traced(0.0)  # where m starts


class State(struct.PyTreeNode):
    critic: Trainable
    target_critic: Params


def discounted_steps(steps_left: Array, hyper: Hyper) -> Array:
    """w(h)"""
    loss = jnp.maximum(1 - hyper.discount, 1e-9)
    return -jnp.expm1(steps_left * jnp.log1p(-jnp.minimum(loss, 1 - 1e-7))) / loss


def mean_reward(critic: Params, observations: Array, actions: Array, steps_left: Array, hyper: Hyper) -> Array:
    """m(s, a, h)"""
    share = discounted_steps(steps_left, hyper) / discounted_steps(jnp.asarray(hyper.horizon), hyper)
    clock = jnp.stack([2 * share - 1, 2 * jax.lax.rsqrt(jnp.maximum(steps_left, 1)) - 1], axis=-1)
    inputs = jnp.concatenate([observations, actions, clock], axis=-1)
    return hyper.mean_reward + common.apply(hyper.critic(), critic, inputs)[..., 0]


def value(critic: Params, observations: Array, actions: Array, steps_left: Array, hyper: Hyper) -> Array:
    """Q(s, a, h). No policy's m lies outside the rewards' range."""
    mean = mean_reward(critic, observations, actions, steps_left, hyper)
    return discounted_steps(steps_left, hyper) * jnp.clip(mean, hyper.lowest_reward, hyper.highest_reward)


def init(key: Array, example: Batch, hyper: Hyper) -> State:
    inputs = jnp.concatenate([example.observations, example.actions, jnp.zeros((len(example.rewards), 2))], axis=-1)
    critic = common.init_network(hyper.critic(), key, inputs)
    return State(Trainable.create(critic), critic)


def loss(critic: Params, batch: Batch, steps_left: Array, target: Array, hyper: Hyper) -> tuple[Array, Metrics]:
    predicted = mean_reward(critic, batch.observations, batch.actions, steps_left, hyper)
    errors, metrics = common.bellman_errors(predicted, target / discounted_steps(steps_left, hyper))
    return errors.mean(), {"td_error": metrics["td_error"]}


def update(state: State, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[State, Metrics]:
    steps_left = jnp.floor(1 + hyper.horizon * jax.random.uniform(key, batch.rewards.shape))
    next_actions = batch.extras["next_actions"][:, jnp.asarray(hyper.policy, jnp.int32)]
    next_values = value(state.target_critic, batch.next_observations, next_actions, steps_left - 1, hyper)
    target = common.bellman_target(batch, next_values, hyper)
    rate = hyper.rate * jnp.minimum(1, 2 * (1 - step / hyper.steps))
    critic, metrics = state.critic.descend(loss, rate, batch, steps_left, target, hyper)
    return State(critic, common.polyak(state.target_critic, critic, hyper)), metrics
