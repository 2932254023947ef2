"""The tanh-squashed diagonal Gaussian."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

LOG_STD_RANGE = (-5.0, 2.0)
LARGEST_ACTION = 1 - 1e-6  # keeps arctanh finite


def standard_normal(key: Array, shape: tuple[int, ...]) -> Array:
    # Drawn flat: XLA vectorises along the last axis, and actions are short.
    return jax.random.normal(key, (math.prod(shape),)).reshape(shape)


class SquashedGaussian(NamedTuple):
    """The distribution of tanh(u), where u ~ N(mean, exp(log_std)^2)."""

    mean: Array
    log_std: Array

    @classmethod
    def from_outputs(cls, outputs: Array) -> Self:
        mean, log_std = jnp.split(outputs, 2, axis=-1)
        return cls(mean, jnp.clip(log_std, *LOG_STD_RANGE))

    def sample(self, noise: Array) -> tuple[Array, Array]:
        """Turns standard normal noise into actions and their log-densities."""
        unsquashed = self.mean + jnp.exp(self.log_std) * noise
        return jnp.tanh(unsquashed), self._log_density(unsquashed, noise)

    def log_density(self, actions: Array) -> Array:
        unsquashed = jnp.arctanh(jnp.clip(actions, -LARGEST_ACTION, LARGEST_ACTION))
        return self._log_density(unsquashed, (unsquashed - self.mean) * jnp.exp(-self.log_std))

    def chi_square(self, other: Self) -> Array:
        """Pearson's divergence from `other`, the integral of p^2 / q less 1. The tanh leaves it unchanged.

        It is infinite where the variance is at least twice `other`'s in any dimension.
        """
        ratio = jnp.exp(2 * (self.log_std - other.log_std))
        room = jnp.maximum(2 - ratio, jnp.finfo(ratio.dtype).eps)
        distance = (self.mean - other.mean) * jnp.exp(-other.log_std)
        logs = jnp.where(ratio < 2, distance**2 / room - 0.5 * jnp.log(ratio * room), jnp.inf)
        return jnp.expm1(logs.sum(axis=-1))

    def _log_density(self, unsquashed: Array, noise: Array) -> Array:
        gaussian = -0.5 * noise**2 - self.log_std - 0.5 * math.log(2 * math.pi)
        # log(1 - tanh(u)^2), in a form that survives a large |u|.
        log_slope = 2 * (jnp.log(1 + jnp.abs(jnp.tanh(unsquashed))) - jnp.abs(unsquashed))
        return jnp.sum(gaussian - log_slope, axis=-1)
