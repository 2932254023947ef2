"""The balanced actor loss: clone the data, and let Q pull the action as far as the twin critics agree.

Q's gradient is rescaled to a share of the cloning error's. So the balance between the two depends neither on the
rewards' scale nor on the noise in the logged actions.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from offline_jax.algorithms import common
from offline_jax.algorithms.common import Params
from offline_jax.batch import Batch
from offline_jax.settings import static, traced

LARGEST_POWER = 8.0


class Hyper(common.Hyper):
    balanced: bool = static(False)  # train the actor by `balanced_losses`, and not by the paper's loss
    value_pull: float = traced(1.0)  # the size of Q's gradient over the cloning error's, if the critics agree fully
    agreement_power: float = traced(1.25, high=LARGEST_POWER)  # see `trust` for these two
    value_spread: float = traced(0.18)


class Opinions(NamedTuple):
    """What each critic says about a batch of actions."""

    values: Array  # [critics, rows]
    slopes: Array  # [critics, rows, action], the gradients with respect to the action


def ask_critics(critics: tuple[Params, ...], observations: Array, actions: Array, hyper: Hyper) -> Opinions:
    def total(actions: Array, critic: Params) -> tuple[Array, Array]:
        values = common.q_value(critic, observations, actions, hyper)
        return values.sum(), values

    answers = [jax.grad(total, has_aux=True)(jax.lax.stop_gradient(actions), critic) for critic in critics]
    slopes, values = map(jnp.stack, zip(*answers, strict=True))
    return Opinions(values, slopes)


def trust(opinions: Opinions, hyper: Hyper) -> Array:
    """Returns a power of the cosine between the two critics' gradients, or 0 if that is negative.

    Where the data does not show what actions do, each critic's gradient is mostly its own noise. Where Q hardly differs
    between states, the data holds no failures that show how far is too far, so the power rises.
    """
    first, second = opinions.slopes / root_mean_square(opinions.slopes, axis=(1, 2))[:, None, None]
    q = opinions.values.mean(axis=0)
    spread = jnp.abs(q - q.mean()).mean() / root_mean_square(q)
    power = jnp.clip((hyper.value_spread / spread) ** 2, hyper.agreement_power, LARGEST_POWER)
    return jnp.maximum(jnp.mean(first * second), 0) ** power


def pull(actions: Array, logged: Array, opinions: Opinions, hyper: Hyper, bound: ArrayLike = 1.0) -> Array:
    """Returns [rows, action]: the critics' mean gradient, rescaled to a share of the distance from the logged actions.

    Args:
        bound: of the action box. Q does not pull an action that is beyond it any further.
    """
    slope = opinions.slopes.mean(axis=0)
    slope = jnp.where((jnp.abs(actions) > bound) & (slope * actions > 0), 0, slope)
    # Q is often steepest in rare states, where it is least reliable. No row gets more than the usual pull.
    direction = slope / jnp.maximum(root_mean_square(slope), root_mean_square(slope, axis=(1,))[:, None])
    size = hyper.value_pull * trust(opinions, hyper) * root_mean_square(actions - logged)
    return jax.lax.stop_gradient(size * direction)


def balanced_losses(actions: Array, logged: Array, pulls: Array, cloning_weights: ArrayLike = 1.0) -> Array:
    """Returns |a - a_data|^2 / 2 - pull . a for each row. Its minimum is the mean logged action plus the pull."""
    return jnp.sum(cloning_weights * (actions - logged) ** 2 / 2 - pulls * actions, axis=-1)


def actor_loss(actions: Array, critics: tuple[Params, ...], batch: Batch, hyper: Hyper) -> Array:
    """Returns the balanced loss of a deterministic actor's actions."""
    opinions = ask_critics(critics, batch.observations, actions, hyper)
    return balanced_losses(actions, batch.actions, pull(actions, batch.actions, opinions, hyper)).mean()


def root_mean_square(values: Array, axis: tuple[int, ...] | None = None) -> Array:
    return jnp.sqrt(jnp.mean(values**2, axis=axis) + jnp.finfo(values.dtype).tiny)
