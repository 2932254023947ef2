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
    layer_norm: bool = False  # after each ReLU

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        def activate(sums: Array) -> Array:
            return nn.LayerNorm()(nn.relu(sums)) if self.layer_norm else nn.relu(sums)

        first, *others = self.hidden_sizes
        sums = Dense(first)(*inputs)
        leading_axes = sums.shape[:-1]
        hidden = activate(jnp.reshape(sums, (-1, first)))
        for size in others:
            hidden = activate(Dense(size, self.bfloat16)(hidden))
        return Dense(self.output_size)(hidden).reshape(*leading_axes, self.output_size)
