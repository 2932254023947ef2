"""The multilayer perceptron that every network is made of."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from offline_jax.networks.dense import Dense


class MLP(nn.Module):
    """ReLU layers. The first and last stay float32: they are cheap, and rounding hurts most there."""

    hidden_sizes: tuple[int, ...]
    output_size: int
    bfloat16: bool = False

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        first, *others = self.hidden_sizes
        hidden = nn.relu(Dense(first)(*inputs))
        leading_axes = hidden.shape[:-1]
        hidden = jnp.reshape(hidden, (-1, first))
        for size in others:
            hidden = nn.relu(Dense(size, self.bfloat16)(hidden))
        return Dense(self.output_size)(hidden).reshape(*leading_axes, self.output_size)
