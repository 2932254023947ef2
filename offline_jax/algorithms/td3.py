"""TD3's changes to DDPG (Fujimoto, van Hoof and Meger 2018, arXiv 1802.09477), for TD3+BC and ReBRAC."""

import jax
import jax.numpy as jnp
from jax import Array

from offline_jax.algorithms import balance, common, deterministic
from offline_jax.algorithms.common import Metrics
from offline_jax.algorithms.deterministic import ActorLoss, State
from offline_jax.batch import Batch
from offline_jax.networks.gaussian import standard_normal
from offline_jax.settings import static, traced


class Hyper(balance.Hyper, deterministic.Hyper):
    target_noise: float = traced(0.2)  # the standard deviation of the noise on the backup's actions
    target_noise_limit: float = traced(0.5)  # that noise is clipped to plus or minus this
    actor_every: int = static(2, low=1)  # the actor and the targets move once in so many updates


def init(key: Array, example: Batch, hyper: Hyper) -> State:
    return deterministic.init(key, example, hyper, num_critics=2)


def next_values(state: State, batch: Batch, key: Array, hyper: Hyper) -> tuple[Array, Array]:
    """min_j Q'_j(s', a'), and a': the target actor's action, with noise."""
    noise = hyper.target_noise * standard_normal(key, batch.actions.shape)
    noise = jnp.clip(noise, -hyper.target_noise_limit, hyper.target_noise_limit)
    actions = jnp.clip(deterministic.policy(state.target_actor, batch.next_observations, hyper) + noise, -1, 1)
    return common.q_values(state.target_critics, batch.next_observations, actions, hyper).min(axis=0), actions


def relative_value(q: Array) -> Array:
    """The mean of Q over the mean of |Q|, which is held constant. So the reward's scale does not matter."""
    return q.mean() / jax.lax.stop_gradient(jnp.abs(q).mean() + 1e-8)


def learn(
    state: State, batch: Batch, target: Array, actor_loss: ActorLoss, hyper: Hyper, step: Array
) -> tuple[State, Metrics]:
    """Steps the critics and, when it is due, the actor. `actor_loss` is the paper's, which `balanced` replaces."""
    loss = balance.actor_loss if hyper.balanced else actor_loss
    state, metrics = deterministic.step_critics(state, batch, target, hyper)
    is_due = (step + 1) % hyper.actor_every == 0
    return jax.lax.cond(is_due, lambda: deterministic.step_actor(state, batch, loss, hyper), lambda: state), metrics
