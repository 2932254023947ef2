"""CQL's soft maximum over actions, log sum_i exp(Q(s, a_i) - log density(a_i)), and its gradients."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from offline_jax.networks.gaussian import SquashedGaussian, standard_normal

QFunction = Callable[[Array], Array]  # actions [candidates, rows, action] -> values [candidates, rows]


class Candidates(NamedTuple):
    actions: Array  # [rows, candidates, action]
    log_densities: Array  # of the distribution that drew each
    offsets: Array  # [rows], uniform in [0, 1): all the randomness of the sampled gradient


def draw_candidates(key: Array, policy: SquashedGaussian, next_policy: SquashedGaussian, count: int) -> Candidates:
    """`count` actions each from the uniform distribution, pi(.|s) and pi(.|s')."""
    uniform_key, noise_key, offset_key = jax.random.split(key, 3)
    rows, action_size = policy.mean.shape
    uniform = jax.random.uniform(uniform_key, (count * rows * action_size,), minval=-1).reshape(
        count, rows, action_size
    )
    noise = standard_normal(noise_key, (2, count, rows, action_size))
    actions, log_densities = zip(
        (uniform, jnp.full((count, rows), -action_size * math.log(2))),
        policy.sample(noise[0]),
        next_policy.sample(noise[1]),
        strict=True,
    )
    offsets = jax.random.uniform(offset_key, (rows,))
    return Candidates(jnp.concatenate(actions).swapaxes(0, 1), jnp.concatenate(log_densities).T, offsets)


def exact_soft_maximum(q: QFunction, data_actions: Array, candidates: Candidates) -> tuple[Array, Array]:
    """Q at the data's actions, and the soft maximum."""
    values = q(jnp.concatenate([data_actions[None], candidates.actions.swapaxes(0, 1)]))
    return values[0], jax.nn.logsumexp(values[1:] - candidates.log_densities.T, axis=0)


def sampled_soft_maximum(q: QFunction, data_actions: Array, candidates: Candidates, draws: int) -> tuple[Array, Array]:
    """The values of `exact_soft_maximum`, with a cheaper, unbiased gradient.

    The exact gradient is the softmax-weighted mean of the candidates' gradients. So score them all
    without gradients, and differentiate only `draws` of them, a stratified sample of that softmax.
    """
    logits = jax.lax.stop_gradient(q(candidates.actions.swapaxes(0, 1))) - candidates.log_densities.T
    quantiles = (jnp.arange(draws)[:, None] + candidates.offsets) / draws
    cumulative = jnp.cumsum(jax.nn.softmax(logits, axis=0), axis=0)
    drawn = jnp.sum(cumulative[:-1, None] <= quantiles, axis=0)
    drawn_actions = jnp.take_along_axis(candidates.actions.swapaxes(0, 1), drawn[..., None], axis=0)

    values = q(jnp.concatenate([data_actions[None], drawn_actions]))
    surrogate = values[1:].mean(axis=0)
    return values[0], jax.nn.logsumexp(logits, axis=0) + (surrogate - jax.lax.stop_gradient(surrogate))
